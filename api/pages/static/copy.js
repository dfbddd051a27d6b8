// Reveals each "Copy" button, where the browser has a clipboard to write to.
for (const button of navigator.clipboard ? document.querySelectorAll("[data-copies]") : []) {
  const source = document.getElementById(button.dataset.copies);
  button.hidden = false;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy"), 1500);
    } catch {
      getSelection().selectAllChildren(source);
    }
  });
}
