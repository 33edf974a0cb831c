// Building the page's elements. Users' names and texts only ever become text nodes.

/** @type {(id: string) => any} Each caller knows what kind of element it asks for. */
export const byId = (id) => document.getElementById(id);
export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export function percent(share) {
  const isNearAnEnd = (share > 0 && share < 0.095) || (share > 0.99 && share < 1);
  return `${(100 * share).toFixed(isNearAnEnd ? 1 : 0)}%`;
}

/** An element from a name such as "p.note". Children that are null, undefined or false are left out. */
export function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes.filter(Boolean));
  node.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return node;
}

export const paragraph = (...children) => element("p", {}, ...children);
export const note = (...children) => element("p.note", {}, ...children);

/** A button. With an `id`, it keeps the focus when the view is drawn again. */
export function button(content, action, properties = {}) {
  const onclick = (event) => {
    event.stopPropagation();
    action();
  };
  return element("button", { onclick, ...properties }, ...[content].flat());
}

/** A button for what must not happen twice by a double click, since the second would meet other rows. */
export function singleClickButton(content, action, properties = {}) {
  const node = button(content, action, properties);
  const onclick = node.onclick;
  node.onclick = (event) => (event.detail > 1 ? event.stopPropagation() : onclick(event));
  return node;
}

/** "‹ 1–25 of 1,000 ›". `turn` gets -1 or 1. */
export function pager(text, hasPrevious, hasNext, turn) {
  return element(
    "span.pager",
    {},
    button("‹", () => turn(-1), { id: "previous", ariaLabel: "Previous", disabled: !hasPrevious }),
    element("span", { id: "position" }, text),
    button("›", () => turn(1), { id: "next", ariaLabel: "Next", disabled: !hasNext }),
  );
}

/** Whether most of an element can be seen, or it fills most of the view. */
export function isInView(node) {
  const box = node.getBoundingClientRect();
  const frame = byId("view").getBoundingClientRect();
  const visible = Math.min(box.bottom, frame.bottom) - Math.max(box.top, frame.top);
  return visible >= 0.8 * Math.min(box.height, 0.6 * frame.height);
}

/** Sizes a canvas that is on the page to its box, and returns its context, which then draws in CSS pixels. */
export function penFor(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

/** Shows a message above the view until `clearNotice(topic)`. */
export function showNotice(topic, ...children) {
  clearNotice(topic);
  byId("notices").append(element("p.notice", { id: `notice-${topic}` }, ...children));
}

export const hasNotice = (topic) => byId(`notice-${topic}`) !== null;
export const clearNotice = (topic) => byId(`notice-${topic}`)?.remove();
