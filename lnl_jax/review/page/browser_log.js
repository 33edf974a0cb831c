// The log of changes in the browser's storage. It is only ever added to, so that no tab can overwrite another.
// Format 3 keeps each dataset's entries under its own key:
//   lnl3:DATASET:about                 {title}
//   lnl3:DATASET:change:TIME:RANDOM    {stamp, changes: [[id, digest, given label, label or null, saw, examples]]}
//   lnl3:DATASET:download:TIME         1
//   lnl3:DATASET:declined:TIME:OTHER   1, if the decisions of another dataset up to that time were not wanted
// Format 2, of 0.4.0, had lnl2:STAMP for each audit, "audit" for "about", and bare lists of changes without `saw`.
// Format 1, of 0.3.0, was one entry of [id, label] pairs.

import { data, rowOfId } from "#page/audit.js";
import { clearNotice, showNotice } from "#page/elements.js";
import { findRows, markOf } from "#page/identity.js";

/**
 * @typedef {object} Change
 * @property {string} id
 * @property {string} digest
 * @property {string} given
 * @property {string | null} label
 * @property {number} time
 * @property {string[]} [saw] The decisions that it replaced, as `identityOf` names them.
 * @property {string} [examples]
 * @property {string} [stamp] Of the page that it was made on.
 * @property {number} [row] On this page, if it has one.
 */

const OWN_KEYS = [`lnl3:${data.dataset}`, ...data.earlierStamps.map((stamp) => `lnl2:${stamp}`)];

/** Entries that the storage refused. They last only as long as this tab. */
const inMemory = new Map();
export const hasUnstoredEntries = () => inMemory.size > 0;

function storedEntries() {
  try {
    return Object.entries(localStorage);
  } catch {
    return []; // storage is switched off, which `writeEntry` reports
  }
}

export function writeEntry(name, value) {
  inMemory.set(`${OWN_KEYS[0]}:about`, JSON.stringify({ title: data.title }));
  inMemory.set(`${OWN_KEYS[0]}:${name}`, JSON.stringify(value));
  try {
    for (const [key, text] of inMemory) {
      localStorage.setItem(key, text);
      inMemory.delete(key);
    }
    clearNotice("storage");
  } catch {
    showNotice(
      "storage",
      "This browser's storage is full or switched off, so new decisions last only while this tab is open. Download them before you close or reload it.",
    );
  }
}

/** @param {Change[]} changes */
export function writeChanges(name, changes) {
  const fields = changes.map(({ id, digest, given, label, saw, examples }) => [
    id,
    digest,
    given,
    label,
    saw,
    examples,
  ]);
  writeEntry(`change:${name}`, { stamp: data.stamp, changes: fields });
}

/** Format 1's decisions count as older than any other. */
export function migrateFirstFormat() {
  const [, text] = storedEntries().find(([key]) => key === data.firstStorageKey) ?? [];
  const pairs = text ? JSON.parse(text).filter(([id]) => rowOfId.has(id)) : [];
  const changes = pairs.map(([id, label]) => ({ ...markOf(rowOfId.get(id)), label }));
  if (changes.length) writeChanges("1:first", changes);
}

export const isOwnEntry = (key) => OWN_KEYS.some((own) => key.startsWith(`${own}:`));

/**
 * Gives each change its row on this page, or none. Those of each earlier page are matched apart.
 * @param {Change[]} changes
 */
function withRows(changes) {
  for (const [stamp, ofPage] of Map.groupBy(changes, (change) => change.stamp)) {
    const keyOf = ({ id, digest }) => `${digest}:${id}`;
    const marks = [...new Map(ofPage.map((change) => [keyOf(change), change])).values()];
    const rows = stamp === data.stamp ? marks.map((mark) => rowOfId.get(mark.id)) : findRows(marks);
    const rowOfKey = new Map(marks.map((mark, place) => [keyOf(mark), rows[place]]));
    for (const change of ofPage) change.row = rowOfKey.get(keyOf(change));
  }
  return changes.sort((one, other) => one.time - other.time);
}

/** One dataset's log, from its entries. Changes and downloads come in the order of their times. */
function asLog(entries) {
  const log = { title: "", changes: [], downloads: [], declined: new Map() };
  for (const [key, text] of entries) {
    const [, name, kind, time, ...other] = key.split(":");
    const value = JSON.parse(text);
    if (kind === "download") log.downloads.push(Number(time));
    else if (kind === "declined") log.declined.set(`${time}:${other.join(":")}`, true);
    else if (kind !== "change") log.title = value.title;
    else
      for (const [id, digest, given, label, saw, examples] of value.changes ?? value)
        log.changes.push({ id, digest, given, label, saw, examples, time: Number(time), stamp: value.stamp ?? name });
  }
  log.downloads.sort((one, other) => one - other);
  return { ...log, changes: withRows(log.changes) };
}

const allEntries = () => [...new Map([...storedEntries(), ...inMemory])].filter(([key]) => /^lnl[23]:/.test(key));
export const ownLog = () => asLog(allEntries().filter(([key]) => isOwnEntry(key)));

/** The logs of all other datasets, by their keys. */
export function otherLogs() {
  const others = allEntries().filter(([key]) => !isOwnEntry(key));
  const byKey = Map.groupBy(others, ([key]) => key.split(":", 2).join(":"));
  return new Map([...byKey].map(([key, entries]) => [key, asLog(entries)]));
}
