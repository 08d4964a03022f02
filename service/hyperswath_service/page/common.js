// Helpers that the page's modules share. Text from the service only ever goes into textContent or
// a canvas, so it is never parsed as HTML.

export const byId = (id) => document.getElementById(id);
/** Return the colour that the style sheet's variable `--name` holds. */
export const ink = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
/** Format a number as a whole number with thousands separators. */
export const count = (number) => Math.round(number).toLocaleString("en");
export const FONT = `12px ${getComputedStyle(document.body).fontFamily}`;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Send a request and return the response. If it is refused, throw the service's message. */
export async function ask(path, method = "GET", body = undefined) {
  // fetch refuses a URL that holds a password, as the page's own may, so leave that part out.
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

/**
 * Clear the canvas, and return its 2D context (`pen`) and size. The context takes CSS pixels, and
 * draws at the screen's full resolution.
 */
export function freshPen(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  return { pen, width, height };
}

/** Return round tick values for an axis from `low` to `high`, with at most `most` steps. */
export function ticks(low, high, most) {
  const rough = (high - low) / most || 1;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, k) => Number(((first + k) * step).toPrecision(12)));
}
