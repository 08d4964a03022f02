// The waterfall: a scrolling picture of the latest lines, the newest at the top, with detections
// drawn on them. A strip is a picture of consecutive lines, as one request returned it.

import { ask, byId, count, freshPen, ink, ticks } from "./common.js";

const KEPT_LINES = 4096;
const LARGEST_ZOOM = 12;
const DRAG_PIXELS = 5;
// The canvas area for each label. If there are too many detections, the highest get the labels.
const PIXELS_PER_LABEL = 25_000;
const GLIDE_MS = 150; // lines arrive in strips, and the view scrolls smoothly to catch up

export class Waterfall {
  canvas = byId("waterfall");
  strips = [];
  stream = null;
  samples = 1;
  stop = 0; // one past the newest line
  top = 0; // one past the line at the top of the view
  held = false; // whether the view is paused
  box = null;
  pixel = null;
  #press = null;
  #frame = null;
  #drawn = 0;

  constructor({ detections, onPixel, onBox }) {
    this.detections = detections;
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    byId("hold").onclick = () => this.hold(!this.held);
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      this.hold(true);
      const oldest = Math.min(this.stop, (this.strips[0]?.line ?? 0) + this.#height);
      this.top = Math.max(oldest, Math.min(this.stop, this.top - event.deltaY / this.#zoom));
    };
    this.canvas.onpointerdown = (event) => {
      if (event.button || !this.strips.length) return;
      this.canvas.setPointerCapture(event.pointerId);
      this.#press = { x: event.offsetX, y: event.offsetY, at: this.#pixelAt(event), box: null };
    };
    this.canvas.onpointermove = (event) => {
      const press = this.#press;
      if (!press) return;
      if (press.box || Math.hypot(event.offsetX - press.x, event.offsetY - press.y) > DRAG_PIXELS) {
        this.box = press.box = between(press.at, this.#pixelAt(event));
        this.redraw();
      }
    };
    this.canvas.onpointerup = this.canvas.onpointercancel = (event) => {
      const press = this.#press;
      this.#press = null;
      if (press && event.type === "pointerup") press.box ? onBox(press.box) : onPixel(press.at);
      this.redraw();
    };
  }

  begin(stream, samples) {
    for (const strip of this.strips) strip.image.close();
    Object.assign(this, { stream, samples, strips: [], stop: 0, top: 0, box: null, pixel: null });
    this.hold(false);
  }

  hold(held) {
    this.held = held;
    byId("hold").textContent = held ? "Resume" : "Hold";
    byId("hold").classList.toggle("held", held);
    this.redraw();
  }

  /** Pause the view on this line, if it is out of sight and its strip is still kept. */
  reveal(line) {
    if (line >= this.strips[0]?.line && (line >= this.top || line < this.top - this.#height)) {
      this.top = Math.min(this.stop, line + this.#height / 2);
      this.hold(true);
    }
  }

  async fetchLines() {
    if (this.stream === null || this.held) return;
    const answer = await ask(`v1/waterfall?line=${this.stop}`);
    if (answer.status === 204) return;
    const image = await createImageBitmap(await answer.blob());
    if (Number(answer.headers.get("Hyperswath-Stream")) !== this.stream) return;
    const line = Number(answer.headers.get("Hyperswath-Line"));
    this.strips.push({ line, image });
    this.stop = line + image.height;
    while (this.strips[1]?.line < this.stop - KEPT_LINES) this.strips.shift().image.close();
    this.redraw();
  }

  redraw() {
    this.#frame ??= requestAnimationFrame((now) => {
      this.#frame = null;
      const behind = this.held || this.#press ? 0 : this.stop - this.top;
      const glides = behind > 0.2 && behind < this.#height;
      this.top += glides ? behind * Math.min(1, (now - this.#drawn) / GLIDE_MS) : behind;
      this.#drawn = now;
      this.#draw();
      if (glides) this.redraw();
    });
  }

  get #zoom() {
    return Math.min(LARGEST_ZOOM, this.canvas.clientWidth / this.samples);
  }

  get #height() {
    return this.canvas.clientHeight / this.#zoom;
  }

  #pixelAt({ offsetX, offsetY }) {
    const within = (value, stop) => Math.max(0, Math.min(stop - 1, Math.floor(value)));
    const line = within(this.top - offsetY / this.#zoom, this.stop);
    return { line, sample: within(offsetX / this.#zoom, this.samples) };
  }

  /** Return the [x, y, width, height] on the canvas of a box of lines and samples. */
  #place({ line, sample, lines = 1, samples = 1 }, pad = 0) {
    const [x, y] = [sample * this.#zoom, (this.top - line - lines) * this.#zoom];
    return [x - pad, y - pad, samples * this.#zoom + 2 * pad, lines * this.#zoom + 2 * pad];
  }

  #draw() {
    const { pen, width, height } = freshPen(this.canvas);
    const bottom = this.top - this.#height;
    pen.save();
    pen.scale(1, -1);
    pen.imageSmoothingEnabled = this.#zoom < 1;
    // Strip edges are rounded to whole screen pixels, or a seam would show between them.
    const edge = (line) =>
      Math.round((line - this.top) * this.#zoom * devicePixelRatio) / devicePixelRatio;
    for (const { line, image } of this.strips) {
      const [from, to] = [edge(line), edge(line + image.height)];
      if (line < this.top && line + image.height > bottom) {
        pen.drawImage(image, 0, from, image.width * this.#zoom, to - from);
      }
    }
    pen.restore();
    if (!this.strips.length) return;

    for (const line of ticks(Math.max(0, bottom), this.top, 5)) {
      label(pen, count(line), 4, (this.top - line) * this.#zoom, ink("skipped"));
    }
    if (this.box) outline(pen, this.#place(this.box), ink("accent"));
    const seen = this.detections().filter(
      (d) => d.first_line < this.top && d.last_line > bottom - 1,
    );
    seen.sort((a, b) => a.peak - b.peak);
    for (const [rank, found] of seen.entries()) {
      const [x, y, w, h] = this.#place(boundsOf(found), 6);
      const colour = ink(found.verdict ?? "pending");
      outline(pen, [x, y, w, h], colour, found.verdict === "rejected" ? [4, 3] : []);
      if (
        seen.length - rank <= (width * height) / PIXELS_PER_LABEL &&
        found.verdict !== "rejected"
      ) {
        const text = found.class.slice(0, 24);
        const room = pen.measureText(text).width + 14;
        label(pen, text, x + w + room > width ? x - room : x + w + 4, y + h / 2, colour);
      }
    }
    if (this.pixel) outline(pen, this.#place(this.pixel, 10), ink("text"), [], 99);
  }
}

/** Return the box of lines and samples that has these two pixels at opposite corners. */
function between(one, other) {
  const [line, sample] = ["line", "sample"].map((axis) => Math.min(one[axis], other[axis]));
  const [lines, samples] = ["line", "sample"].map((axis) => Math.abs(one[axis] - other[axis]) + 1);
  return { line, sample, lines, samples };
}

function boundsOf({ first_line, last_line, first_sample, last_sample }) {
  return between(
    { line: first_line, sample: first_sample },
    { line: last_line, sample: last_sample },
  );
}

function outline(pen, place, colour, dashes = [], radius = 4) {
  pen.beginPath();
  pen.roundRect(...place, radius);
  pen.setLineDash(dashes);
  for (const [style, width] of [
    ["#000a", 4],
    [colour, 2],
  ]) {
    Object.assign(pen, { strokeStyle: style, lineWidth: width }).stroke();
  }
}

function label(pen, text, x, y, colour) {
  pen.beginPath();
  pen.roundRect(x, y - 9, pen.measureText(text).width + 10, 18, 4);
  Object.assign(pen, { fillStyle: "#0b0e14c8" }).fill();
  Object.assign(pen, { fillStyle: colour, textBaseline: "middle" }).fillText(text, x + 5, y + 1);
}
