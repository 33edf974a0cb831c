// Finding the rows of decisions that were made on another audit's page. The steps are those of data/identity.py.

import { data, givenLabel } from "#page/audit.js";

/** What is remembered of a row. */
export const markOf = (row) => ({ id: data.id[row], digest: data.digest[row], given: givenLabel(row) ?? "" });

/** For each of the distinct `marks`, its row on this page, or undefined. No two share a row. */
export function findRows(marks) {
  const digests = new Set(marks.map((mark) => mark.digest));
  const names = new Set(data.named ? marks.map((mark) => mark.id) : []);
  const free = new Set(
    data.order
      .filter((row) => digests.has(data.digest[row]) || names.has(data.id[row]))
      .sort((one, other) => other - one),
  );
  const found = marks.map(() => undefined);

  function pair(fields, { onlyIfAlone = false } = {}) {
    const key = (mark) => JSON.stringify(fields.map((field) => mark[field]));
    const candidates = Map.groupBy(free, (row) => key(markOf(row)));
    marks.forEach((mark, place) => {
      if (found[place] !== undefined) return;
      const rows = candidates.get(key(mark));
      if (!rows?.length || (onlyIfAlone && rows.length > 1) || !mark.digest) return;
      found[place] = rows.pop();
      free.delete(found[place]);
    });
  }

  pair(["id", "digest", "given"]);
  pair(["id", "digest"]);
  if (!(data.named && data.kind === "table")) {
    pair(["digest", "given"]);
    pair(["digest"], { onlyIfAlone: true });
  }
  if (data.named) pair(["id", "given"]);
  return found;
}
