// Groups of copies, as they stand after the decisions so far. Each lists first the row that it keeps: see keeping.py.

import { intendedLabel } from "#page/answers.js";
import { data, LEFT_OUT, NO_CLASS } from "#page/audit.js";
import { decide } from "#page/decisions.js";

export const isRemoved = (row) => [LEFT_OUT, NO_CLASS].includes(intendedLabel(data.id[row]));
export const remaining = (group) => group.filter((row) => !isRemoved(row));
export const crossesSplits = (rows) => new Set(rows.map((row) => data.split?.[row])).size > 1;
export const stillLeaks = (group) => crossesSplits(remaining(group));

/** Keeps one row of each group, and leaves the others out. */
export function keepOneOf(groups) {
  const extraRows = groups.flatMap((group) => {
    const [kept, ...others] = remaining(group);
    return others.filter((row) => data.id[row] !== data.id[kept]); // a decision holds for all rows of its id
  });
  decide(extraRows, () => LEFT_OUT);
}
