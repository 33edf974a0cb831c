// The dialog in which a person picks a class.

import { byId, count, element, note } from "#page/elements.js";
import { classesMatching } from "#page/names.js";

const MOST_CHOICES = 300;

/** Asks for the class of `rowCount` rows, and calls `onChoice` with it unless the dialog is cancelled. */
export function chooseClass(rowCount, onChoice) {
  let names = [];
  let highlighted = -1;

  function choose(name) {
    byId("chooser").close();
    onChoice(name);
  }

  function highlight(number) {
    highlighted = number;
    for (const [place, option] of [...byId("choices").children].entries())
      option.ariaSelected = String(place === number);
    byId(`choice-${number}`)?.scrollIntoView({ block: "nearest" });
    byId("choice").setAttribute("aria-activedescendant", `choice-${number}`);
  }

  function list() {
    const typed = byId("choice").value;
    names = classesMatching(typed);
    const option = (name, number) => {
      // The second click of a double click on "Relabel…" may land here.
      const onclick = (event) => event.detail === 1 && choose(name);
      return element("div.option", { id: `choice-${number}`, role: "option", onclick }, element("bdi", {}, name));
    };
    const unlisted = names.length - MOST_CHOICES;
    names = names.slice(0, MOST_CHOICES);
    byId("choices").replaceChildren(...names.map(option));
    if (unlisted > 0) byId("choices").append(note(`Type to find the other ${count(unlisted)}.`));
    if (!names.length) byId("choices").append(note("No class matches."));
    highlight(typed.trim() && names.length ? 0 : -1);
  }

  function onKey(event) {
    if (event.isComposing) return;
    if (event.key === "ArrowDown") highlight(Math.min(highlighted + 1, names.length - 1));
    else if (event.key === "ArrowUp") highlight(Math.min(Math.max(highlighted - 1, 0), names.length - 1));
    else if (event.key !== "Enter") return;
    else if (highlighted >= 0) choose(names[highlighted]);
    event.preventDefault();
  }

  byId("chooser-title").textContent =
    rowCount === 1 ? "Which class is this row?" : `Which class are these ${count(rowCount)} rows?`;
  Object.assign(byId("choice"), { value: "", oninput: list, onkeydown: onKey });
  byId("cancel").onclick = () => byId("chooser").close();
  list();
  byId("chooser").showModal();
}
