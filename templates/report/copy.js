for (const listing of document.querySelectorAll(".listing")) {
  const button = listing.querySelector("button");
  const code = listing.querySelector("pre code");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // Browsers withhold the clipboard from a page served over plain HTTP.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}
