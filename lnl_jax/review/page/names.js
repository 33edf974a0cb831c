// Class names: finding them by what a person types, and shortening them so that they stay distinct.

import { CANNOT_TELL, data, isClass, LEFT_OUT, NO_CLASS } from "#page/audit.js";
import { clamp, element } from "#page/elements.js";

const SHORT_NAME_LENGTH = 20;

/** Text without its case, accents, underscores and hyphens. */
export function folded(text) {
  const plain = /^[ -~]*$/.test(text) ? text : text.normalize("NFKD").replace(/\p{M}/gu, "");
  return plain.toLowerCase().replace(/[_-]/g, " ");
}

/** The classes that hold every typed word, the closest matches first. */
export function classesMatching(typed) {
  const wanted = folded(typed).trim();
  const words = wanted.split(/\s+/);
  const closeness = (name) =>
    [name === typed, folded(name) === wanted, folded(name).startsWith(wanted), true].indexOf(true);
  const matches = data.classes.filter((name) => words.every((word) => folded(name).includes(word)));
  return matches.sort((one, other) => closeness(one) - closeness(other));
}

const segmenter = new Intl.Segmenter();
const lettersOf = (name) => Array.from(segmenter.segment(name), (part) => part.segment);

/** The start of a long name, and then the stretch from the letter `from`, or else its end. */
function abridged(name, from = Infinity) {
  if (name.length <= SHORT_NAME_LENGTH) return name;
  const letters = lettersOf(name);
  if (letters.length <= SHORT_NAME_LENGTH) return name;
  const half = SHORT_NAME_LENGTH / 2;
  const start = clamp(from, half, letters.length - half);
  const rest = start + half < letters.length ? "…" : "";
  return `${letters.slice(0, half - 1).join("")}…${letters.slice(start, start + half).join("")}${rest}`;
}

function firstDifference(names) {
  const [first, ...others] = names.map(lettersOf);
  return first.findIndex((letter, place) => others.some((letters) => letters[place] !== letter));
}

/** A short name for each class. Those that would look alike show where they differ, or failing that a number. */
function distinctShortNames() {
  const short = new Map(data.classes.map((name) => [name, abridged(name)]));
  const lookalikes = () =>
    [...Map.groupBy(data.classes, (name) => short.get(name)).values()].filter((names) => names.length > 1);
  for (const names of lookalikes()) {
    const from = firstDifference(names) - 2;
    for (const name of names) short.set(name, abridged(name, from));
  }
  for (const names of lookalikes()) {
    for (const [number, name] of names.entries()) short.set(name, `${short.get(name)} #${number + 1}`);
  }
  return short;
}

export const shortNames = distinctShortNames();

const WORDS = new Map([
  [undefined, "nothing"],
  [NO_CLASS, "no class"],
  [LEFT_OUT, "left out"],
  [CANNOT_TELL, "cannot tell"],
]);

/** A label in words. It may also be one that names no class. */
export const fullName = (label) => WORDS.get(label) ?? label;
export const shortName = (label) => shortNames.get(label) ?? fullName(label);

/** A label as an element, which keeps a right-to-left name from reordering the words around it. */
export function labelElement(label, wording = fullName) {
  return element(isClass(label) ? "bdi.name" : "i.name", { title: fullName(label) }, wording(label));
}
