// Follows the study, also after it has stopped, and reloads the page when there are new results.
// It stands alone, because the page of a study without results has no other script.
"use strict";
(() => {
  const panel = document.getElementById("status");
  const ownEdition = document.querySelector("meta[name=edition]").content;
  const POLL_MS = 1000;
  const RESTING_POLL_MS = 5000;
  const SILENCE_MS = 20000; // several heartbeats
  const IDLE_MS = 4000;

  function showLocalTimes() {
    for (const time of panel.querySelectorAll("time")) {
      const style = { dateStyle: "medium", timeStyle: "long" };
      time.textContent = new Date(1000 * time.dataset.unix).toLocaleString(undefined, style);
    }
  }
  showLocalTimes();

  const isAtRest = () => ["finished", "stopped"].includes(panel.dataset.state);
  const restingState = panel.dataset.state === "finished" ? "finished" : "stopped";

  function enter(state) {
    panel.dataset.state = state;
    for (const part of panel.querySelectorAll("[data-in]")) part.hidden = part.dataset.in !== state;
  }

  let lastTouched = -Infinity;
  for (const kind of ["keydown", "pointerdown", "pointermove", "wheel", "touchmove"]) {
    addEventListener(kind, () => (lastTouched = performance.now()), { capture: true, passive: true });
  }

  // Once for each reason, since a copy of the page would otherwise reload without end.
  function reloadFor(edition) {
    const reason = JSON.stringify([ownEdition, edition]);
    const isInUse = performance.now() - lastTouched < IDLE_MS;
    if (history.state?.reason === reason || isInUse || document.hidden) return;
    const aliveAt = panel.dataset.state === "running" ? Date.now() : 0;
    history.replaceState({ reason, aliveAt }, "");
    location.reload();
  }

  // Only a heartbeat that changes proves life, because the reader's clock may be wrong.
  // That clock is asked just to spare the wait on a study that died long ago.
  let heartbeat, heardAt;
  // The page saw that proof just before it reloaded itself, so it need not wait for another.
  if (!isAtRest() && Date.now() - history.state?.aliveAt < SILENCE_MS) {
    heartbeat = null;
    enter("running");
  }
  function hear(status, html) {
    if (status.at !== heartbeat) {
      const isFirst = heartbeat === undefined;
      const age = isFirst ? Math.max(0, Date.now() - 1000 * status.at) : 0;
      [heartbeat, heardAt] = [status.at, performance.now() - age];
      document.getElementById("news").innerHTML = html;
      showLocalTimes();
      enter(isFirst ? "unknown" : "running");
    }
    if (performance.now() - heardAt > SILENCE_MS) enter("silent");
    const missing = status.ended - panel.dataset.trials;
    const trials = missing === 1 ? "the latest trial" : `the latest ${missing} trials`;
    panel.querySelector("#behind")?.replaceChildren(missing > 0 ? `They lack ${trials}.` : "");
  }

  let hasFolder = false;
  window.showStatus = ({ edition, status, html }) => {
    hasFolder = true;
    if (status) hear(status, html);
    else {
      heartbeat = null; // so the next one is a change
      enter(restingState);
    }
    if (edition && edition !== ownEdition) reloadFor(edition);
  };

  function poll() {
    const script = document.createElement("script");
    script.src = `${panel.dataset.script}?${Math.random()}`;
    script.onload = script.onerror = ({ type }) => {
      script.remove();
      if (type === "error" && !isAtRest()) enter("gone");
      // A resting study's page that is served alone has nothing to wait for.
      if (hasFolder || !isAtRest()) {
        setTimeout(poll, isAtRest() || type === "error" ? RESTING_POLL_MS : POLL_MS);
      }
    };
    document.head.append(script);
  }
  // A resting study's page that was copied elsewhere must not run a script that it finds there.
  const folder = decodeURIComponent(location.pathname.split("/").at(-2) ?? "");
  if (isAtRest() && location.protocol === "file:" && folder !== panel.dataset.folder) return;
  // A reload before the reader's place is restored would lose that place.
  addEventListener("load", () => setTimeout(poll, isAtRest() ? RESTING_POLL_MS : 0));
})();
