// Where decisions are kept: in the browser for report.html, and in decisions.csv under `lnl review`.

import { server } from "#page/audit.js";
import { browserStore } from "#page/browser_store.js";
import { serverStore } from "#page/server_store.js";

/**
 * @typedef {object} Store
 * @property {(changes: [string, string | null][]) => Promise<void> | void} save
 * @property {() => {id: string, label: string}[]} unmatched The decisions that are about no row of the page.
 * @property {() => string} status
 * @property {() => boolean} isAtRisk Closing the tab would lose a decision.
 * @property {() => Promise<void>} [auditAgain]
 * @property {() => import("#page/audit.js").Decision[]} [takeForDownload]
 */

/** @type {Store} */
export const store = server ? serverStore() : browserStore();
