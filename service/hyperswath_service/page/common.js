// What the page's parts share. Text from the service only ever goes into textContent or a canvas.

export const byId = (id) => document.getElementById(id);
export const ink = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
export const count = (number) => Math.round(number).toLocaleString("en");
export const FONT = `12px ${getComputedStyle(document.body).fontFamily}`;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** The answer, or an Error with the service's sentence. */
export async function ask(path, method = "GET", body = undefined) {
  // fetch refuses an address with a password, which the page's own may have.
  const answer = await fetch(new URL(path, location.origin + location.pathname), {
    method,
    headers: body && { "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(body ? 120_000 : 5000),
  });
  if (!answer.ok) throw new Error((await answer.json()).detail);
  return answer;
}

export const askJson = async (...request) => (await ask(...request)).json();

/** A cleared context that draws in CSS pixels at the screen's resolution, and its size. */
export function freshPen(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  return { pen, width, height };
}

/** Round numbers from low to high, no more than `most`. */
export function ticks(low, high, most) {
  const rough = (high - low) / most || 1;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, k) => Number(((first + k) * step).toPrecision(12)));
}
