/* The CUDA driver's calls that we use, on host memory. Each checks its arguments against the
   values in cuda.h, and gives 1 if they are wrong. See test_driver.py. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NEED(condition) if (!(condition)) return 1
#define CONTEXT ((void *)0xC0)

typedef struct { float *from, *to, factor; unsigned count; } Launch;
typedef struct { int capturing; Launch captured; } Stream;

int held; /* what has been made and not yet freed */
static void *current, *pinned;
static int shared_limit;

static int make(void **made, size_t size) { NEED(current == CONTEXT); held++; *made = calloc(1, size); return 0; }
static int release(void *made) { NEED(current == CONTEXT); held--; free(made); return 0; }
static int run(Launch *l) { for (unsigned i = 0; i < l->count; i++) l->to[i] = l->factor * l->from[i]; return 0; }

static int init(unsigned flags) { return flags; }
static int error_string(int status, const char **text) { *text = "refused by the stand-in"; return 0; }
static int version(int *number) { *number = 12060; return 0; }
static int device_get(int *device, int ordinal) { *device = 5; return ordinal; }
static int retain(void **context, int device) { NEED(device == 5); *context = CONTEXT; return 0; }
static int name(char *text, int size, int device) { memset(text, '?', size); snprintf(text, size, "Stand-in GPU"); return 0; }
static int attribute(int *value, int which, int device) { NEED(which == 75 || which == 76); *value = which == 75 ? 8 : 7; return 0; }
static int set_current(void *context) { current = context; return 0; }
static int pop_current(void **context) { *context = current; return 0; }
static int host_alloc(void **made, size_t size, unsigned flags) { NEED(flags == 3 && !make(made, size)); pinned = *made; return 0; }
static int pointer(unsigned *type, int which, void *address) { NEED(which == 2 && address == pinned); *type = 1; return 0; }
static int copy(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
static int copy_async(void *to, void *from, size_t size, Stream *s) { NEED(s); return copy(to, from, size); }
static int stream_create(void **made, unsigned flags) { NEED(flags == 1); return make(made, sizeof(Stream)); }
static int synchronize(Stream *s) { return s && s->capturing; }
static int begin_capture(Stream *s, int mode) { NEED(mode == 2); s->capturing = 1; return 0; }
static int instantiate(void **made, Launch *graph, unsigned long long flags) { NEED(!flags && !make(made, sizeof *graph)); return copy(*made, graph, sizeof *graph); }
static int end_capture(Stream *s, void **graph) { s->capturing = 0; return instantiate(graph, &s->captured, 0); }
static int graph_launch(Launch *graph, Stream *s) { NEED(s); return run(graph); }
static int module_load(void **made, char *image) { NEED(!memcmp(image, "a cubin", 7)); return make(made, 1); }
static int get_function(void **function, void *module, char *text) { NEED(!strcmp(text, "scale")); *function = run; return 0; }
static int set_attribute(void *function, int which, int value) { NEED(function == run && which == 8); shared_limit = value; return 0; }

static int launch(void *function, unsigned blocks, unsigned y, unsigned z, unsigned threads, unsigned ty,
                  unsigned tz, unsigned shared, Stream *s, void **arguments, void **extra) {
    NEED(function == run && y * z * ty * tz == 1 && shared == shared_limit && !extra);
    Launch l = {*(float **)arguments[0], *(float **)arguments[1], *(float *)arguments[2], blocks * threads};
    s->captured = l;
    return s->capturing ? 0 : run(&l);
}

static const struct { const char *name; void *function; } calls[] = {
    {"cuInit", init}, {"cuGetErrorString", error_string}, {"cuDriverGetVersion", version},
    {"cuDeviceGet", device_get}, {"cuDevicePrimaryCtxRetain", retain}, {"cuDeviceGetName", name},
    {"cuDeviceGetAttribute", attribute}, {"cuCtxSetCurrent", set_current},
    {"cuCtxPushCurrent", set_current}, {"cuCtxPopCurrent", pop_current},
    {"cuMemAlloc", make}, {"cuMemFree", release}, {"cuMemHostAlloc", host_alloc},
    {"cuMemFreeHost", release}, {"cuPointerGetAttribute", pointer}, {"cuMemcpyHtoD", copy},
    {"cuMemcpyHtoDAsync", copy_async}, {"cuStreamCreate", stream_create},
    {"cuStreamDestroy", release}, {"cuStreamSynchronize", synchronize},
    {"cuStreamBeginCapture", begin_capture}, {"cuStreamEndCapture", end_capture},
    {"cuGraphInstantiateWithFlags", instantiate}, {"cuGraphDestroy", release},
    {"cuGraphExecDestroy", release}, {"cuGraphLaunch", graph_launch},
    {"cuModuleLoadData", module_load}, {"cuModuleUnload", release},
    {"cuModuleGetFunction", get_function}, {"cuFuncSetAttribute", set_attribute},
    {"cuLaunchKernel", launch},
};

/* Like a real driver, it has nothing for a caller who asks for a later version than its own. */
int cuGetProcAddress_v2(const char *text, void **function, int wanted, unsigned long long flags, int *found) {
    *function = NULL;
    for (size_t i = 0; wanted <= 12060 && i < sizeof calls / sizeof *calls; i++)
        if (!strcmp(text, calls[i].name)) *function = calls[i].function;
    if (found) *found = !*function;
    return wanted > 12060;
}
