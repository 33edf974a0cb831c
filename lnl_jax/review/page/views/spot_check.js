// The spot check: a random sample, one row at a time, without the audit's verdict.

import { act, actionButtons, keysFor } from "#page/actions.js";
import { isOpen } from "#page/answers.js";
import { data, givenLabel } from "#page/audit.js";
import { button, byId, clamp, element, note, pager, paragraph, singleClickButton } from "#page/elements.js";
import { remainingSentence, spotCheckProgress, wrongSentence } from "#page/estimates.js";
import { showRows } from "#page/filters.js";
import { labelElement } from "#page/names.js";
import { goTo, place } from "#page/place.js";
import { draw } from "#page/redraw.js";
import { decisionLine, idLine, wholeContent } from "#page/rows.js";
import { enlarge, typicalPictures } from "#page/viewer.js";

const size = data.spotCheck.length;
const KEYS = "rlucow";

const firstOpenQuestion = (from = 0) => {
  const question = data.spotCheck.findIndex((row, number) => number >= from && isOpen(row));
  return question < 0 ? size : question;
};
const currentRow = () => data.spotCheck[place.question];

function move(steps) {
  place.question = clamp(place.question + steps, 0, size);
  draw({ reveal: true });
}

function answer(key) {
  if (currentRow() === undefined) return;
  act(key, [currentRow()], () => {
    if (key !== "w") place.question = firstOpenQuestion(place.question + 1);
    draw({ reveal: true });
  });
}

function standing() {
  const { size, needed, reached, answered } = spotCheckProgress();
  const progress = [element("progress", { max: size, value: answered }), `${answered} of ${size} answered. `];
  if (!reached.length) {
    const missing =
      answered < needed ? `A range appears after ${needed}.` : "For a range, go back to the skipped rows.";
    return element("p.standing", {}, ...progress, missing);
  }
  const outlook = answered < size ? "; more answers narrow it" : "";
  const range = element("b", { id: "range" }, wrongSentence());
  return element("p.standing", {}, ...progress, range, element("span.note", {}, ` A 95% range${outlook}.`));
}

function question(row) {
  const showsExamples = data.shows === "pictures" && data.typical[data.given[row]]?.length > 0;
  const ask = element(
    "div.ask",
    {},
    note("Is this label right?"),
    element("p.asked", {}, labelElement(givenLabel(row))),
    actionButtons(KEYS, [row], answer, "answer"),
    decisionLine(row),
    showsExamples && note("Typical of this class:"),
    showsExamples && typicalPictures(data.given[row], row),
    data.shows === "ids" && note("The audit had only vectors, so look this row up by its id in your own data."),
    idLine(row, []),
  );
  return element(
    "article.question.current",
    {},
    element("div.whole", { onclick: () => enlarge(row) }, ...wholeContent(row)),
    ask,
  );
}

function ending() {
  if (firstOpenQuestion() < size)
    return paragraph(button("Go to the first unanswered row", () => goTo({ question: firstOpenQuestion() })));
  const review = singleClickButton("Review the flagged rows", () => showRows("list", { undecided: true }), {
    className: "primary",
  });
  const result = singleClickButton("See what to do with the result", () => goTo({ view: "result" }));
  return element(
    "article.panel",
    {},
    element("h2", {}, "The spot check is done"),
    paragraph(remainingSentence()),
    element("div.actions", {}, review, result),
  );
}

function drawView() {
  place.question ??= firstOpenQuestion();
  const why = paragraph(
    "Labels alone cannot show how many of them are wrong, so please judge these rows, which were drawn at random. ",
    "Your answers give the share of wrong labels as a range, and the audit's verdicts stay hidden here so as not to sway you.",
    data.estimate.toppedUp > 0 && " Your answers stand, and more rows have joined the sample to keep it random.",
  );
  const position = place.question < size ? `${place.question + 1} of ${size}` : "end";
  const turner = pager(position, place.question > 0, place.question < size, move);
  const body = currentRow() === undefined ? ending() : question(currentRow());
  byId("view").replaceChildren(element("div.column", {}, why, element("div.bar", {}, standing(), turner), body));
}

export const spotCheckView = {
  title: "Spot check",
  isAbsent: !size,
  draw: drawView,
  hints: [
    ["e", "enlarge"],
    ["← →", "move"],
  ],
  keys: {
    ...keysFor(KEYS, answer),
    ...keysFor(["j", "ArrowRight"], () => move(1)),
    ...keysFor(["k", "ArrowLeft"], () => move(-1)),
    e: () => currentRow() !== undefined && enlarge(currentRow()),
  },
};
