// The decisions that a person can make. Each has one name and one key, in every view.

import { isOpen } from "#page/answers.js";
import { CANNOT_TELL, givenLabel, isReadable, LEFT_OUT, NO_CLASS, suggestedLabel } from "#page/audit.js";
import { chooseClass } from "#page/chooser.js";
import { decide } from "#page/decisions.js";
import { element, singleClickButton } from "#page/elements.js";
import { draw } from "#page/redraw.js";

/** `labelOf` gives what the action decides for a row, or undefined where it does not apply. Relabel asks first. */
export const ACTIONS = {
  a: { name: "Accept suggestion", labelOf: suggestedLabel },
  r: { name: "Keep label", labelOf: givenLabel },
  l: { name: "Relabel…", labelOf: () => NO_CLASS, asks: true },
  u: { name: "No class", labelOf: () => NO_CLASS },
  o: { name: "Leave out", labelOf: () => LEFT_OUT },
  c: { name: "Cannot tell", labelOf: () => CANNOT_TELL },
  w: { name: "Withdraw", labelOf: (row) => (isOpen(row) ? undefined : null) },
};

const appliesTo = (key, row) => isReadable(row) && ACTIONS[key].labelOf(row) !== undefined;

/** Does the action of `key` to `rows`, and then calls `moveOn`. Nothing happens if it is cancelled or fits no row. */
export function act(key, rows, moveOn = () => draw()) {
  const fitting = rows.filter((row) => appliesTo(key, row));
  if (!fitting.length) return;
  const finish = (labelOf) => {
    decide(fitting, labelOf);
    moveOn();
  };
  if (ACTIONS[key].asks) chooseClass(fitting.length, (label) => finish(() => label));
  else finish(ACTIONS[key].labelOf);
}

/** A button for each of the action `keys`. `onAction` gets the key. `scope` tells these buttons from other rows'. */
export function actionButtons(keys, rows, onAction, scope, isCurrent = true) {
  const actionButton = (key) =>
    singleClickButton([ACTIONS[key].name, element("kbd", {}, key)], () => onAction(key), {
      id: `${scope}-${key}`,
      disabled: !rows.some((row) => appliesTo(key, row)),
      tabIndex: isCurrent ? 0 : -1,
    });
  return element("div.actions", {}, ...[...keys].map(actionButton));
}

/** Entries for a view's `keys`, which give several keys one handler. The handler gets the key. */
export const keysFor = (keys, handler) => Object.fromEntries([...keys].map((key) => [key, () => handler(key)]));
