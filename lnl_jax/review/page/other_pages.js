// Offers the decisions that other datasets' pages have left in this browser. None is taken over unasked.

import { intendedLabel } from "#page/answers.js";
import { data } from "#page/audit.js";
import { otherLogs, ownLog, writeEntry } from "#page/browser_log.js";
import { isDecision, isKnownLabel } from "#page/browser_store.js";
import { decide } from "#page/decisions.js";
import { button, clearNotice, counted, element, showNotice } from "#page/elements.js";
import { draw } from "#page/redraw.js";

/** The labels, by row, that a log gives to rows that are undecided here. */
function fittingLabels(log) {
  const latest = new Map(log.changes.map((change) => [change.row, change.label]));
  latest.delete(undefined);
  return new Map(
    [...latest].filter(
      ([row, label]) => isDecision({ label }) && isKnownLabel(label) && intendedLabel(data.id[row]) === null,
    ),
  );
}

export function offerOtherPagesDecisions() {
  const { declined } = ownLog();
  for (const [key, log] of otherLogs()) {
    const labels = fittingLabels(log);
    const upToNow = `${log.changes.at(-1)?.time}:${key}`;
    if (!labels.size || declined.has(upToNow)) continue;
    const close = () => {
      writeEntry(`declined:${upToNow}`, 1);
      clearNotice(key);
      draw();
    };
    const takeOver = () => {
      decide([...fittingLabels(log).keys()], (row) => labels.get(row));
      close();
    };
    showNotice(
      key,
      `This browser holds ${counted(labels.size, "decision")} on rows like these, from another page of `,
      element("bdi", {}, log.title),
      ". ",
      button("Take them over", takeOver),
      " ",
      button("No, thanks", close),
    );
  }
}
