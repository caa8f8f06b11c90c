"use strict";

// A link may lead into something folded. Unfold it, and all around it.
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let fold = target?.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    fold.open = true;
  }
  return target;
}

document.addEventListener("click", (event) => reveal(event.target.closest("a")?.hash ?? ""));
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash)?.scrollIntoView();

// The exact figures of the bar under the pointer, or under a finger.
const hint = document.getElementById("hint");

function showHint({ target, clientX, clientY }) {
  const text = target.closest("[data-hint]")?.dataset.hint;
  hint.hidden = !text;
  if (!text) return;
  hint.textContent = text;
  const room = document.documentElement.clientWidth - hint.offsetWidth - 4;
  const above = clientY - hint.offsetHeight - 14;
  hint.style.translate = `${Math.max(4, Math.min(clientX + 12, room))}px ${above > 0 ? above : clientY + 20}px`;
}

document.addEventListener("pointermove", showHint);
document.addEventListener("pointerdown", showHint);
addEventListener("scroll", () => (hint.hidden = true));
