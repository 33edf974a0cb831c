// Keeps decisions in the audit's decisions.csv, through the server of `lnl review`.

import { clearAnswers, saving, setAnswers } from "#page/answers.js";
import { data, server } from "#page/audit.js";
import { button, byId, clearNotice, count, hasNotice, showNotice } from "#page/elements.js";
import { draw } from "#page/redraw.js";

const POLL_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 20000;

export function serverStore() {
  /** Requests go one at a time, so that decisions arrive in the order in which they were made. */
  let queue = /** @type {Promise<unknown>} */ (Promise.resolve());

  /** @type {<Result>(task: () => Promise<Result>) => Promise<Result>} */
  function inTurn(task) {
    const result = queue.then(task);
    queue = result.catch(() => {});
    return result;
  }

  async function request(address, body) {
    const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
    let response;
    try {
      response = await fetch(address, { ...options, signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
    } catch {
      throw new Error("lnl review does not answer; start it again and open the new link");
    }
    if (response.status === 403) throw new Error("lnl review was started again; open its new link");
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  /** Takes in what the server says. Returns whether the decisions were replaced. */
  function accept(state) {
    if (byId("auditing").open && !state.auditing) finishAudit(state);
    if (state.stamp !== data.stamp) {
      if (!hasNotice("renewed"))
        showNotice(
          "renewed",
          "There is a newer audit. ",
          button("Show it", () => location.reload()),
        );
      return false;
    }
    Object.assign(server, state);
    if (!state.answers) return false;
    clearAnswers();
    for (const [id, answers] of Map.groupBy(state.answers, ([id]) => id))
      setAnswers(
        id,
        answers.map(([, label, source]) => ({ label, source: source || "decisions.csv" })),
      );
    return true;
  }

  function save(changes) {
    return inTurn(async () => {
      const state = await request("decisions", { stamp: data.stamp, revision: server.revision, labels: changes });
      if (accept(state)) return;
      for (const [id, label] of changes) setAnswers(id, label === null ? [] : [{ label, source: "" }]);
    });
  }

  async function poll() {
    const noticesBefore = byId("notices").childElementCount;
    let isChanged = false;
    try {
      isChanged = await inTurn(async () =>
        accept(await request(`state?revision=${encodeURIComponent(server.revision)}`)),
      );
      clearNotice("server");
    } catch (error) {
      byId("auditing").close();
      if (!hasNotice("server")) showNotice("server", `Nothing can be saved just now: ${error.message}.`);
    }
    if (isChanged || byId("notices").childElementCount !== noticesBefore) draw();
    if (!hasNotice("renewed")) setTimeout(poll, POLL_MILLISECONDS);
  }

  function finishAudit(state) {
    byId("auditing").close();
    if (state.auditFailure) showNotice("audit", `The audit failed: ${state.auditFailure}. Your decisions are safe.`);
    else location.reload();
  }

  async function auditAgain() {
    clearNotice("audit");
    try {
      await inTurn(async () => {
        await request("audit", {});
        byId("auditing").showModal();
      });
    } catch (error) {
      showNotice("audit", `The audit could not start: ${error.message}.`);
    }
  }

  accept(server);
  setTimeout(poll, POLL_MILLISECONDS);
  return {
    save,
    auditAgain,
    unmatched: () => server.unmatched.map(([id, label]) => ({ id, label })),
    status: () => (saving.size ? `saving ${count(saving.size)}…` : "all saved"),
    isAtRisk: () => saving.size > 0,
  };
}
