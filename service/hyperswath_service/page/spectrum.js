// A pixel's spectrum, beside the learned target and the training background.

import { byId, count, element, freshPen, ink, ticks } from "./common.js";

const MARGIN = { left: 46, right: 24, top: 6, bottom: 24 };
const TARGET_INKS = ["pending", "anomaly", "accent", "rejected"];

export class Spectrum {
  canvas = byId("spectrum");
  model = null;
  #pixel = null;
  #label = null;

  constructor() {
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    this.clear();
  }

  clear(why = "Click a pixel or a detection.") {
    this.#pixel = this.#label = null;
    byId("pixel").textContent = why;
    this.draw();
  }

  /** Plot a pixel beside the target of class `label`, by default its highest-scoring class. */
  show(pixel, label = null) {
    const scores = (pixel.scores ?? []).map((score) => score ?? -Infinity);
    const best = Math.max(...scores);
    this.#pixel = pixel;
    this.#label = label ?? this.model?.classes[scores.indexOf(best)];
    const score = best > -Infinity ? ` · score ${best.toFixed(1)}` : "";
    byId("pixel").textContent = `line ${count(pixel.line)} · sample ${pixel.sample}${score}`;
    this.draw();
  }

  #curves() {
    const { model } = this;
    const pixel = this.#pixel;
    // The stream and the model have the same bands, so either can supply the wavelengths.
    const centres = model?.wavelength_nm ?? pixel?.wavelength_nm;
    const curves = [];
    if (pixel) {
      const at = pixel.wavelength_nm ?? centres;
      curves.push({ name: "pixel", colour: ink("text"), values: pixel.values, at });
    }
    if (model) {
      const chosen = model.classes.includes(this.#label) ? [this.#label] : model.classes;
      for (const [k, name] of chosen.slice(0, TARGET_INKS.length).entries()) {
        const values = model.targets[model.classes.indexOf(name)];
        curves.push({ name: `learned: ${name}`, colour: ink(TARGET_INKS[k]), values, at: centres });
      }
      curves.push({ name: "background", colour: "#5d6b82", values: model.background, at: centres });
    }
    return { curves, unit: centres ? "nm" : "band" };
  }

  draw() {
    const { pen, width, height } = freshPen(this.canvas);
    const { curves, unit } = this.#curves();
    byId("legend").replaceChildren(
      ...curves.map(({ name, colour }) => {
        const key = element("span", { textContent: name });
        key.style.setProperty("--ink", colour);
        return key;
      }),
    );
    const lines = curves.map(({ values, at }) => values.map((y, band) => [at?.[band] ?? band, y]));
    const known = lines.flat().filter(([, y]) => y !== null);
    if (!known.length) return;
    const [xs, ys] = [0, 1].map((axis) => known.map((point) => point[axis]));
    const [x0, x1, y0, y1] = [
      Math.min(...xs),
      Math.max(...xs),
      Math.min(0, ...ys),
      1.05 * Math.max(...ys),
    ];
    const floor = height - MARGIN.bottom;
    const toX = (x) =>
      MARGIN.left + ((x - x0) / (x1 - x0 || 1)) * (width - MARGIN.left - MARGIN.right);
    const toY = (y) => floor - ((y - y0) / (y1 - y0 || 1)) * (floor - MARGIN.top);

    Object.assign(pen, { textAlign: "right", textBaseline: "middle" });
    for (const y of ticks(y0, y1, 6)) {
      Object.assign(pen, { fillStyle: ink("line") }).fillRect(
        toX(x0),
        toY(y),
        toX(x1) - toX(x0),
        1,
      );
      Object.assign(pen, { fillStyle: ink("quiet") }).fillText(y, MARGIN.left - 8, toY(y));
    }
    Object.assign(pen, { textAlign: "left" }).fillText(unit, 8, floor + 15);
    pen.textAlign = "center";
    for (const x of ticks(x0, x1, 7)) pen.fillText(x, toX(x), floor + 15);
    for (const [k, points] of [...lines.entries()].reverse()) {
      pen.beginPath();
      points.forEach(([x, y], band) => {
        if (y !== null)
          pen[(points[band - 1]?.[1] ?? null) === null ? "moveTo" : "lineTo"](toX(x), toY(y));
      });
      Object.assign(pen, {
        strokeStyle: curves[k].colour,
        lineWidth: 1.75,
        lineJoin: "round",
      }).stroke();
    }
  }
}
