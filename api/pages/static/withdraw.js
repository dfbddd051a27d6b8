// Offers to withdraw the notes that this browser's key signed, which no other key can do.
import { call } from "./requests.js";
import { sign, storedKey } from "./signing.js";

const { origin, run, address, page } = document.getElementById("notes").dataset;
const offers = [...document.querySelectorAll("[data-author]")];
const key = offers.length ? await storedKey(origin).catch(() => null) : null;

for (const offer of offers.filter(({ dataset }) => dataset.author === key?.fingerprint)) {
  const { note, statement } = offer.dataset;
  offer.hidden = false;
  offer.querySelector("button").addEventListener("click", async () => {
    if (!confirm("Withdraw this note? The timeline will still show it, as withdrawn.")) return;
    try {
      const signed = await sign(key, origin, "withdrawal", { run, statement }, { note: Number(note) });
      const receipt = await call(address, signed);
      location.assign(`${page}?minSize=${receipt.index + 1}#timeline`);
    } catch (error) {
      offer.querySelector("[role=alert]").textContent = error.message;
    }
  });
}
