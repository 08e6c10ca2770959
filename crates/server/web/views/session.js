// @ts-check
// Keeps the token, polls the server across outages, and runs each user action once.

const RETRY_DELAY_MS = 1000;

/** The keys of the actions that are in progress. @type {Set<string>} */
const pendingActions = new Set();

function getToken() {
  return place().get("share") ?? localStorage.getItem("token") ?? "";
}

/** Moves the token of the printed link from the address bar to the browser's storage. */
function storeTokenFromAddress() {
  const parameters = place();
  const token = parameters.get("token");
  if (token === null) return;
  localStorage.setItem("token", token);
  parameters.delete("token");
  history.replaceState(null, "", parameters.size > 0 ? `#${parameters}` : location.pathname);
}

/** @param {unknown} error */
function getStatusCode(error) {
  return error instanceof Error && "status" in error ? Number(error.status) : null;
}

/** @param {unknown} error */
function describeError(error) {
  return error instanceof Error && getStatusCode(error) ? error.message : "The server cannot be reached.";
}

function showTokenForm() {
  watching.abort();
  say("");
  if (place().has("share")) return content.replaceChildren(h("div.ask", h("h1", "This link is invalid, or was revoked.")));
  const input = h("input", { type: "password", id: "token", required: true, autocomplete: "off" });
  const onsubmit = createHandler("token", async () => {
    const text = input.value.trim();
    localStorage.setItem("token", /#token=([^&\s]+)/.exec(text)?.[1] ?? text);
    const isValid = /^[ -~]+$/.test(text) && (await call("teams").catch((error) => getStatusCode(error) !== 401));
    return isValid ? route() : toast("That is not the token.");
  });
  content.replaceChildren(h("form.ask", { onsubmit },
    h("h1", h("label", { for: "token" }, "Enter the server's token")),
    h("p.soft", "Paste the link that the server printed, or the value of BLACKBOARD_TOKEN."), input, h("button.primary", "Open")));
  input.focus();
}

/**
 * Creates an event handler that runs `action` and shows its error. It ignores the second click of a
 * double click, and any event while an action with the same `key` is in progress.
 * @param {string} key
 * @param {() => Promise<unknown>} action
 */
function createHandler(key, action) {
  return async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (pendingActions.has(key) || (event instanceof MouseEvent && event.detail > 1)) return;
    pendingActions.add(key);
    try {
      await action();
    } catch (error) {
      if (getStatusCode(error) === 401) showTokenForm();
      else toast(describeError(error));
    } finally {
      pendingActions.delete(key);
    }
  };
}

/**
 * Calls `update` until `signal` aborts, and shows a banner while the server is down. Polling holds
 * no connection open: a browser has only six for all tabs.
 * @param {AbortSignal} signal
 * @param {() => Promise<number>} update Returns the delay before its next call, in milliseconds.
 */
async function pollServer(signal, update) {
  for (let delay = 0; !signal.aborted && delay < Infinity; ) {
    await pause(delay);
    try {
      delay = await update();
      if (!signal.aborted) say("");
    } catch (error) {
      const status = getStatusCode(error);
      if (signal.aborted) return;
      if (status === 401) return showTokenForm();
      if (status && status < 500) return content.replaceChildren(h("div.ask", h("h1", describeError(error))));
      if (!status && !(error instanceof TypeError)) throw error;
      say(`${describeError(error)} Trying again…`);
      delay = RETRY_DELAY_MS;
    }
  }
}
