// Connects the page's parts to each other, and polls the service for its status and new lines.

import { askJson, byId, count, element } from "./common.js";
import { Detections } from "./detections.js";
import { Spectrum } from "./spectrum.js";
import { Waterfall } from "./waterfall.js";

const STATUS_MS = 500;
const LINES_MS = 80;
const ERROR_SHOWN_MS = 8000;
// For each state: its label, its CSS class, and the message that is shown over the waterfall.
const STATES = {
  live: ["Live", "good", ""],
  waiting: ["Waiting", "", "The runtime is waiting for a camera."],
  stalled: ["Stopped", "bad", "The stream has stopped: the camera is sending no lines."],
  ended: ["Ended", "bad", "The stream has ended."],
  "no runtime": ["No runtime", "bad", "The stream has stopped: the runtime is not answering."],
  "no stream": [
    "No stream",
    "",
    "The service was started without --stream, and takes uploads only.",
  ],
  offline: ["Offline", "bad", "The service is not answering, so this picture is old."],
};

let status = null;
let controlError = null;
let latestBox = null;
const busy = new Set(); // controls that the user is changing, which a status must not reset

const spectrum = new Spectrum();
const detections = new Detections({
  onChange: () => waterfall.redraw(),
  onChoose(found) {
    waterfall.reveal(found.line);
    const kept = found.has_picture && `v1/detections/${found.id}/spectrum`;
    showPixel(found, kept, found.class);
  },
});
const waterfall = new Waterfall({
  detections: () => [...detections.all, ...(status?.open_detections ?? [])],
  onPixel: showPixel,
  onBox: scoreBox,
});

async function showPixel({ line, sample }, path = null, label = null) {
  waterfall.pixel = { line, sample };
  waterfall.redraw();
  try {
    spectrum.show(await askJson(path || `v1/spectrum?line=${line}&sample=${sample}`), label);
  } catch (error) {
    spectrum.clear(error.message);
  }
}

async function scoreBox(box) {
  const mode = document.querySelector("[name=mode]:checked");
  const [picture, text] = [byId("result-picture"), byId("result-text")];
  byId("result-title").textContent =
    `${mode.parentNode.textContent}, ${box.lines} × ${box.samples}`;
  [byId("result").hidden, picture.hidden, text.textContent, latestBox] = [
    false,
    true,
    "Scoring…",
    box,
  ];
  try {
    const scored = await askJson(`v1/${mode.value}?picture=true`, "POST", box);
    if (box !== latestBox) return;
    [picture.src, picture.hidden] = [`data:image/png;base64,${scored.picture}`, false];
    const [best] = scored.detections;
    text.textContent = best
      ? `${count(scored.found)} found. The highest is ${best.class}, ${best.peak.toFixed(1)}, ` +
        `at line ${count(best.line)}, sample ${best.sample}.`
      : "Nothing is over the threshold.";
  } catch (error) {
    if (box === latestBox) text.textContent = error.message;
  }
}

byId("result-close").onclick = () => {
  [byId("result").hidden, waterfall.box, latestBox] = [true, null, null];
  waterfall.redraw();
};

/** Make a change to `input` send `body()` to `path` in a PUT request. */
function control(input, path, body) {
  input.addEventListener("input", () => busy.add(input));
  input.addEventListener("blur", () => busy.delete(input));
  input.onchange = async () => {
    try {
      status = await askJson(path, "PUT", body());
    } catch (error) {
      controlError = { text: error.message, until: Date.now() + ERROR_SHOWN_MS };
    }
    busy.delete(input);
    showStatus();
  };
}

const slider = byId("alarm-rate");
const chosenRate = () => Number((10 ** slider.value).toPrecision(2));
const showRate = (rate) => (byId("alarm-rate-text").value = rate.toExponential(1));
slider.oninput = () => showRate(chosenRate());
control(slider, "v1/false-alarm-rate", () => ({ false_alarm_rate: chosenRate() }));
control(byId("sweep"), "v1/sweep", () => ({ on: byId("sweep").checked }));

function showStatus() {
  const [name, look, sentence] = STATES[status?.state ?? "offline"];
  const { runtime, counts } = status ?? {};
  Object.assign(byId("state"), { textContent: name, className: `pill ${look}` });
  Object.assign(byId("stopped"), { textContent: sentence, hidden: !sentence });
  const delay = runtime?.latency_ms;
  byId("rate").textContent = runtime ? `${count(status.lines_per_s)} /s` : "–";
  byId("latency").textContent = delay
    ? `${delay.p50.toFixed(1)} · ${delay.p99.toFixed(1)} ms`
    : "–";
  for (const [id, lines] of [
    ["lost", runtime?.lines_dropped],
    ["missed", counts?.lines_missed],
  ]) {
    Object.assign(byId(id), {
      textContent: lines === undefined ? "–" : count(lines),
      className: lines ? "bad" : "",
    });
  }
  slider.disabled = byId("sweep").disabled = !runtime;
  if (runtime && !busy.has(slider)) {
    slider.value = Math.log10(runtime.false_alarm_rate);
    showRate(runtime.false_alarm_rate);
  }
  if (status && !busy.has(byId("sweep"))) byId("sweep").checked = status.sweep;
  if (counts) {
    const verdicts = ["confirmed", "rejected", "skipped"];
    byId("tally").textContent = verdicts
      .map((v) => `${count(counts[`detections_${v}`])} ${v}`)
      .join(" · ");
  }
  const notices = [
    ...(status?.warnings ?? []),
    ...(controlError?.until > Date.now() ? [controlError.text] : []),
  ];
  if (notices.join("") !== byId("notices").textContent) {
    byId("notices").replaceChildren(...notices.map((textContent) => element("p", { textContent })));
  }
}

async function followStatus() {
  const before = status;
  status = await askJson("v1/status").catch(() => null);
  showStatus();
  if (!status) return;
  // A service that was unreachable may have restarted, and then its stream numbers begin again.
  if (!before || status.stream_number !== waterfall.stream) {
    waterfall.begin(status.stream_number, status.samples ?? 1);
    spectrum.clear();
    detections.follow(status.stream_number);
  } else if (detections.isCutOff) {
    detections.follow(status.stream_number);
  }
  const wanted = status.runtime?.model ?? status.model;
  if (wanted !== spectrum.model?.id) {
    spectrum.model = wanted === status.model ? await askJson("v1/model") : null;
    spectrum.draw();
  }
}

async function repeat(step, everyMs) {
  for (;;) {
    await step().catch(console.warn); // the status shows the cause, and the next pass retries
    await new Promise((resolve) => setTimeout(resolve, everyMs));
  }
}

repeat(followStatus, STATUS_MS);
repeat(async () => status && !document.hidden && waterfall.fetchLines(), LINES_MS);
