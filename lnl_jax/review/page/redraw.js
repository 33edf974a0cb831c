// Lets any module ask for the page to be drawn anew, without knowing the views.

/** @typedef {{reveal?: boolean, refilters?: boolean}} DrawOptions */

/** @type {(options: DrawOptions) => void} */
let painter = () => {};

/** @param {typeof painter} paint */
export function drawWith(paint) {
  painter = paint;
}

/**
 * Draws everything anew. `reveal` scrolls to the current row, and `refilters` first chooses the rows again.
 * @param {DrawOptions} options
 */
export function draw(options = {}) {
  painter(options);
}
