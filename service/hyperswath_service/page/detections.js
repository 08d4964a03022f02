// The list of detections, which the service's live feed keeps up to date.

import { byId, count, element } from "./common.js";

const KEPT = 2000;
const LISTED = 50;
const REFRESH_MS = 250;

export class Detections {
  stream = null;
  #all = new Map();
  // Maps each detection object to its row. An update is a new object, so it gets a new row.
  #rows = new Map();
  #chosen = null;
  #feed = null;
  #timer = null;

  constructor({ onChange, onChoose }) {
    Object.assign(this, { onChange, onChoose });
  }

  /** Empty the list, and follow the detections of the stream with this number. */
  follow(stream) {
    this.stream = stream;
    this.#all.clear();
    this.#feed?.close();
    this.#feed = new EventSource("v1/feed");
    this.#feed.onmessage = ({ data }) => {
      const found = JSON.parse(data);
      if (found.stream_number !== this.stream) return;
      this.#all.set(found.id, found);
      if (this.#all.size > KEPT) this.#all.delete(this.#all.keys().next().value);
      this.#timer ??= setTimeout(() => this.#list(), REFRESH_MS);
      this.onChange();
    };
    this.#list();
  }

  get isCutOff() {
    return this.#feed?.readyState === EventSource.CLOSED;
  }

  get all() {
    return [...this.#all.values()];
  }

  #list() {
    this.#timer = null;
    const list = byId("list");
    // A full list takes no new rows while the pointer is over it, so that a row can be clicked.
    const frozen = list.matches(":hover") && list.childElementCount >= LISTED;
    const newest = frozen ? this.#rows.keys().next().value.id : Infinity;
    const shown = this.all
      .filter(({ id }) => id <= newest)
      .sort((a, b) => b.id - a.id)
      .slice(0, LISTED);
    this.#rows = new Map(shown.map((found) => [found, this.#rows.get(found) ?? this.#row(found)]));
    const rows = [...this.#rows.values()];
    for (const old of [...list.children]) if (!rows.includes(old)) old.remove();
    rows.forEach(
      (row, k) => list.children[k] === row || list.insertBefore(row, list.children[k] ?? null),
    );
  }

  #row(found) {
    const second = found.context_score === null ? "" : ` → ${found.context_score.toFixed(1)}`;
    const place = `line ${count(found.line)} · sample ${found.sample} · ${count(found.size)} px`;
    const onGround = found.latitude === null ? "" : `${found.latitude}, ${found.longitude}`;
    const scores = "Its score, and then that of the second look";
    const button = element(
      "button",
      { type: "button", className: "row", title: found.reason ?? onGround },
      found.has_picture
        ? element("img", { src: `v1/detections/${found.id}/picture`, alt: "", loading: "lazy" })
        : element("span"),
      element("strong", { textContent: found.class }),
      element("span", { className: `pill ${found.verdict}`, textContent: found.verdict }),
      element("small", { textContent: place }),
      element("small", { textContent: found.peak.toFixed(1) + second, title: scores }),
    );
    button.onclick = () => {
      this.#chosen?.classList.remove("chosen");
      (this.#chosen = button).classList.add("chosen");
      this.onChoose(found);
    };
    return element("li", {}, button);
  }
}
