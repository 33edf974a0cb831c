// Groups of exact and near copies: first those whose labels conflict, then those that leak between splits.

import { act, actionButtons, keysFor } from "#page/actions.js";
import { decisionOf, isAnswered, isLeftOut } from "#page/answers.js";
import { data, givenLabel } from "#page/audit.js";
import { decide } from "#page/decisions.js";
import { button, byId, clamp, count, counted, element, pager, paragraph, singleClickButton } from "#page/elements.js";
import { crossesSplits, isRemoved, keepOneOf, remaining, stillLeaks } from "#page/groups.js";
import { labelElement, shortName } from "#page/names.js";
import { goTo, place } from "#page/place.js";
import { draw } from "#page/redraw.js";
import { decisionLine, idLine } from "#page/rows.js";
import { enlargeable } from "#page/viewer.js";

const PAGE_SIZE = 10;
const MOST_SHOWN = 12;
const KEYS = "luw";

const labelsOf = (rows) => [...new Set(rows.map(givenLabel))].filter((label) => label !== undefined);
const hasConflict = (rows) => labelsOf(rows).length > 1;

/** A person has dealt with the group, and it neither leaks nor has two labels any more. */
function isSettled(group) {
  const labels = new Set(remaining(group).map((row) => (isAnswered(row) ? decisionOf(row) : givenLabel(row))));
  labels.delete(undefined);
  return group.some((row) => isAnswered(row) || isLeftOut(row)) && !stillLeaks(group) && labels.size < 2;
}

const KINDS = {
  all: () => true,
  conflicting: hasConflict,
  leaking: crossesSplits,
  unsettled: (group) => !isSettled(group),
};

/** A large group is cut into parts, so that a label is given only to rows that are on the screen. */
function parts(group) {
  const starts = Array.from({ length: Math.ceil(group.length / MOST_SHOWN) }, (_, number) => number * MOST_SHOWN);
  const urgency = 2 * Number(hasConflict(group)) + Number(crossesSplits(group));
  return starts.map((start) => ({ group, urgency, start, rows: group.slice(start, start + MOST_SHOWN) }));
}

const allParts = data.copies.flatMap(parts).sort((one, other) => other.urgency - one.urgency);
/** The parts of the chosen kind. One stays here after it is settled, until a kind is chosen again. */
let shownParts = [];
let shownKind = null;

const pageStart = () => place.copies - (place.copies % PAGE_SIZE);
const turnPage = (steps) => moveTo(pageStart() + steps * PAGE_SIZE);

function moveTo(position) {
  place.copies = clamp(position, 0, shownParts.length - 1);
  place.isPastEnd = false;
  draw({ reveal: true });
}

function moveOn() {
  if (place.copies < shownParts.length - 1) return moveTo(place.copies + 1);
  place.isPastEnd = true;
  draw();
}

function member(row, isCurrent) {
  return element(
    isRemoved(row) ? "div.member.removed" : "div.member",
    {},
    enlargeable(row, isCurrent),
    paragraph(labelElement(givenLabel(row), shortName)),
    idLine(row),
    decisionLine(row),
  );
}

function cardButtons({ group, rows }, position, isCurrent) {
  const ownButton = (name, content, action, disabled = false) => {
    const onClick = () => {
      place.copies = position;
      action();
      draw();
    };
    return singleClickButton(content, onClick, {
      id: `group-${position}-${name}`,
      tabIndex: isCurrent ? 0 : -1,
      disabled,
    });
  };
  const onAction = (key) => {
    place.copies = position;
    act(key, remainingOrAll(key, rows));
  };
  const settleAs = (label, number) =>
    ownButton(`as-${number}`, ["All are ", labelElement(label, shortName)], () => decide(remaining(rows), () => label));
  const keepOne = ["Keep one", element("kbd", {}, "o")];
  const buttons = actionButtons(KEYS, rows, onAction, `group-${position}`, isCurrent);
  buttons.prepend(
    ownButton("o", keepOne, () => keepOneOf([group]), remaining(group).length < 2),
    ...labelsOf(group).slice(0, 4).map(settleAs),
  );
  return buttons;
}

/** Giving a group a label must not bring back the copies that were left out. */
const remainingOrAll = (key, rows) => (key === "w" ? rows : rows.filter((row) => !isLeftOut(row)));

function card(part, position) {
  const { group, rows, start } = part;
  const isCurrent = position === place.copies && !place.isPastEnd;
  const range = group.length > MOST_SHOWN ? `${start + 1}–${start + rows.length} of ` : "";
  const facts = paragraph(
    element("b", {}, `${range}${count(group.length)} copies`),
    isSettled(group) && element("span.tag.keep", {}, "settled"),
    !isSettled(group) && hasConflict(group) && element("span.tag.relabel", {}, "conflicting labels"),
    stillLeaks(group) && element("span.tag.unknown", {}, "leak between splits"),
  );
  const heading = element("div.bar", {}, facts, cardButtons(part, position, isCurrent));
  const members = element("div.members", {}, ...rows.map((row) => member(row, isCurrent)));
  const onclick = () => !isCurrent && moveTo(position);
  return element(isCurrent ? "article.panel.group.current" : "article.panel.group", { onclick }, heading, members);
}

function kindChip([kind, has]) {
  const choose = () => {
    shownKind = null;
    goTo({ copiesKind: kind, copies: 0, isPastEnd: false });
  };
  const groups = data.copies.filter(has).length;
  const properties = { id: `copies-${kind}`, ariaPressed: String(kind === place.copiesKind) };
  return button(`${kind} ${count(groups)}`, choose, { ...properties, hidden: !groups && kind !== place.copiesKind });
}

function drawToolbar(start, end) {
  const leaks = data.copies.filter(stillLeaks);
  const settled = `${count(data.copies.filter(isSettled).length)} of ${counted(data.copies.length, "group")} settled.`;
  const removeLeaks = singleClickButton(`Remove all ${counted(leaks.length, "leak")}`, () => keepOneOf(leaks), {
    id: "remove-leaks",
    className: "primary",
    hidden: !leaks.length,
  });
  const rule = data.split
    ? "To keep one is to leave the others out. The first stays: that of the test split, or else of validation, with the likeliest label."
    : "To keep one is to leave the others out. The first stays, since its label is likeliest.";
  const position = `${count(Math.min(start + 1, end))}–${count(end)} of ${count(shownParts.length)}`;
  byId("toolbar").replaceChildren(
    element("p.subject", {}, rule),
    element("div.chips", {}, ...Object.entries(KINDS).map(kindChip)),
    element("b", { id: "settled" }, settled, data.split && !leaks.length ? " No leak remains." : ""),
    removeLeaks,
    pager(position, start > 0, end < shownParts.length, turnPage),
  );
}

function drawView() {
  if (shownKind !== place.copiesKind) shownParts = allParts.filter((part) => KINDS[place.copiesKind](part.group));
  shownKind = place.copiesKind;
  place.copies = clamp(place.copies, 0, shownParts.length - 1);
  const start = pageStart();
  const page = shownParts.slice(start, start + PAGE_SIZE);
  drawToolbar(start, start + page.length);
  const cards = page.map((part, number) => card(part, start + number));
  const ending = (place.isPastEnd || !page.length) && element("p.empty", {}, "There are no more groups.");
  byId("view").replaceChildren(element("div.cards", {}, ...cards, ending));
}

function actOnCurrent(key) {
  const part = shownParts[place.copies];
  if (!part || place.isPastEnd) return;
  if (key !== "o") return act(key, remainingOrAll(key, part.rows), key === "w" ? draw : moveOn);
  keepOneOf([part.group]);
  moveOn();
}

export const copiesView = {
  title: "Copies",
  isAbsent: !allParts.length,
  draw: drawView,
  hints: [
    ["↑ ↓", "move"],
    ["← →", "page"],
    ["Tab", "to the group's buttons"],
  ],
  keys: {
    ...keysFor(`${KEYS}o`, actOnCurrent),
    ...keysFor(["j", "ArrowDown"], () => moveTo(place.copies + 1)),
    ...keysFor(["k", "ArrowUp"], () => moveTo(place.copies - Number(!place.isPastEnd))),
    ArrowRight: () => turnPage(1),
    ArrowLeft: () => turnPage(-1),
  },
};
