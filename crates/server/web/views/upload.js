// @ts-check
// The form that starts a diagnosis of dropped or chosen files.

/**
 * Lists the files in `entry`, each named by its path, since a directory's name may be a component's.
 * @param {FileSystemEntry} entry
 * @returns {Promise<File[]>}
 */
async function listDroppedFiles(entry) {
  if (entry.isFile) {
    /** @type {File} */
    const file = await new Promise((resolve, reject) => /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject));
    return [new File([file], entry.fullPath)];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  /** @type {File[][]} */
  const files = [];
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0) return files.flat();
    files.push(...(await Promise.all(batch.map(listDroppedFiles))));
  }
}

/** @param {{ sources: string[] }[]} teams */
function renderUploadForm(teams) {
  const progress = h("p.soft", { role: "status" });
  const startDiagnosis = async (/** @type {File[]} */ files) => {
    const mebibytes = files.reduce((total, file) => total + file.size, 0) / 2 ** 20;
    if (mebibytes > MAX_UPLOAD_MIB) return toast(`The files have ${Math.ceil(mebibytes)} MiB, and the limit is ${MAX_UPLOAD_MIB} MiB. Compress them, or send fewer.`);
    const body = new FormData();
    body.append("problem", "");
    files.forEach((file) => body.append("file", file));
    progress.textContent = `Reading ${files.length > 0 ? count(files.length, "file") : "the sources"}…`;
    const { run } = await call("diagnoses", { body }).finally(() => (progress.textContent = ""));
    open(run);
  };
  const onchange = createHandler("start", () => startDiagnosis([...input.files]).finally(() => (input.value = "")));
  const input = h("input", { type: "file", multiple: true, id: "files", onchange });
  const ondrop = (/** @type {DragEvent} */ event) => createHandler("start", async () => {
    const items = [...(event.dataTransfer?.items ?? [])].filter((item) => item.kind === "file");
    const files = await Promise.all(items.map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry ? listDroppedFiles(entry) : item.getAsFile() ?? [];
    }));
    return files.flat().length > 0 ? startDiagnosis(files.flat()) : toast("No file was dropped.");
  })(event);
  const sources = teams[0]?.sources ?? [];
  return h("section.card.start", { ondrop, ondragover: (/** @type {Event} */ event) => event.preventDefault() },
    h("h2", "Diagnose an incident"),
    h("label.dropzone", input, h("b", "Drop files or a bundle here, or choose them"),
      h("span.soft", `Logs, metrics, traces, cluster state and diffs, up to ${MAX_UPLOAD_MIB} MiB`)),
    h("div.row", progress, sources.length > 0 && button("diagnose", "Diagnose the server's sources", createHandler("start", () => startDiagnosis([])), { title: sources.join(", ") })));
}
