// How many labels are wrong, and how many of those nobody has reviewed yet.
// The rules are those of posterior/sampling.py and posterior/counting.py, and a test holds them to each other.

import { decisionOf, isAnswered, isDecided, isDisputed, isLeftOut } from "#page/answers.js";
import { CANNOT_TELL, data, givenLabel, isReadable, NO_CLASS } from "#page/audit.js";
import { clamp, count, counted } from "#page/elements.js";

const FEWEST_ANSWERS = 20;
const LEAST_ANSWERED = 0.9;
const SIZE = 100;
const MOST = 2 / 3;
const Z_95 = 1.96;

const isDecidedWrong = (row) => isAnswered(row) && givenLabel(row) !== undefined && decisionOf(row) !== givenLabel(row);

/** All labelled rows, if they are so few that answers on most of them make a sample needless. Otherwise none. */
function rowsOfSmallSet() {
  const rows = data.estimate.rows > data.id.length ? [] : data.order.filter((row) => data.given[row] >= 0);
  const judged = rows.filter((row) => isReadable(row) && !isLeftOut(row));
  return judged.length <= 2 * SIZE ? judged : [];
}

/** How far the spot check has come. `reached` holds the rows worked through, and is empty until they are enough. */
export function spotCheckProgress() {
  const rows = data.spotCheck.filter((row) => !isLeftOut(row));
  let end = data.spotCheck.slice(0, data.estimate.toppedUp).filter((row) => !isLeftOut(row)).length;
  let seen = 0;
  rows.forEach((row, place) => {
    if (!isDecided(row) && !isDisputed(row)) return;
    seen += 1;
    if (seen >= LEAST_ANSWERED * (place + 1)) end = Math.max(end, place + 1);
  });
  const needed = Math.min(FEWEST_ANSWERS, rows.length);
  const reached = rows.slice(0, end).filter(isAnswered).length >= needed ? rows.slice(0, end) : [];
  const all = rowsOfSmallSet();
  const answers = all.filter(isAnswered).length;
  const isMostlyOutside = reached.filter(isAnswered).length < MOST * Math.min(answers, SIZE);
  if (answers >= Math.max(MOST * all.length, FEWEST_ANSWERS) && isMostlyOutside)
    return { size: all.length, needed, reached: all, answered: answers };
  return { size: rows.length, needed, reached, answered: (reached.length ? reached : rows).filter(isAnswered).length };
}

/** Wilson's 95% interval for a share, of which `hits` in `size` were seen. */
function wilson(hits, size) {
  const centre = (hits + Z_95 ** 2 / 2) / (size + Z_95 ** 2);
  const margin = (Z_95 * Math.sqrt((hits * (size - hits)) / size + Z_95 ** 2 / 4)) / (size + Z_95 ** 2);
  return [Math.max(centre - margin, 0), Math.min(centre + margin, 1)];
}

/** How many rows have a label, how many of those were found wrong or are undecided, and how many the audit doubts. */
export function tally() {
  let { labelled } = data.estimate;
  let answered = 0;
  let found = 0;
  let expected = data.estimate.errorsOffPage;
  for (let row = 0; row < data.id.length; row++) {
    if (!isReadable(row)) continue;
    const hasLabel = data.given[row] >= 0;
    if (!isDecided(row) || decisionOf(row) === CANNOT_TELL) {
      expected += hasLabel ? Math.max(data.pWrong[row], 0) / 1000 : 0;
    } else if (isLeftOut(row)) {
      labelled -= Number(hasLabel);
    } else if (hasLabel || decisionOf(row) !== NO_CLASS) {
      labelled += Number(!hasLabel);
      answered += 1;
      found += Number(isDecidedWrong(row));
    }
  }
  return { labelled, found, undecided: labelled - answered, expected: Math.round(expected) };
}

/** The 95% range of the share of wrong labels, or null before the sample is large enough. */
export function wrongRange({ labelled, found, undecided }) {
  const { reached, answered } = spotCheckProgress();
  if (!reached.length) return null;
  const wrong = reached.filter(isDecidedWrong).length;
  const skipped = reached.length - answered; // each may be right or wrong
  const bounds = [wilson(wrong, reached.length)[0], wilson(wrong + skipped, reached.length)[1]];
  // What has been decided is certain, which matters in a small set.
  return bounds.map((share) => clamp(share, found / labelled, (found + undecided) / labelled));
}

/** "18.2% to 35.0%", or one figure if both ends read the same. */
const span = (bounds, wording) => [...new Set(bounds.map(wording))].join(" to ");
/** As the command prints a share, which it has first rounded for summary.json. */
const asPrinted = (share) => `${(100 * Number(share.toFixed(4))).toFixed(1)}%`;

export function wrongSentence(counts = tally()) {
  const range = wrongRange(counts);
  if (range) return `${span(range, asPrinted)} of the labels are wrong.`;
  const { noiseRate } = data.estimate;
  if (noiseRate === null) return "The audit cannot tell how many labels are wrong; the spot check can.";
  const least = Math.max(data.estimate.range[0], counts.found / counts.labelled);
  const estimate = Math.max(noiseRate, least);
  return `At least ${asPrinted(least)} of the labels are wrong; the audit estimates ${asPrinted(estimate)}.`;
}

export function remainingSentence(counts = tally()) {
  const range = wrongRange(counts);
  if (range) {
    const errors = range.map((share) => Math.round(share * counts.labelled) - counts.found);
    return `About ${span(errors, count)} errors remain unreviewed.`;
  }
  if (data.estimate.noiseRate === null) return "";
  return `About ${counted(counts.expected, "error")} remain${counts.expected === 1 ? "s" : ""} unreviewed, by that estimate.`;
}
