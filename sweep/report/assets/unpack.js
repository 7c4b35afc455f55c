// This script unpacks the data and the charting library that page_data.py packed.

function decompressed(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip")));
}

async function unpackCodes({ codes: packed, width }) {
  const bytes = new Uint8Array(await decompressed(packed).arrayBuffer());
  if (width === 1) return bytes;
  const codes = new Uint32Array(bytes.length / width);
  for (let byte = 0; byte < width; byte++) {
    for (let row = 0; row < codes.length; row++) codes[row] |= bytes[byte * codes.length + row] << (8 * byte);
  }
  return codes;
}

async function runPackedScript(base64) {
  document.head.append(element("script", {}, await decompressed(base64).text()));
}

async function unpackData(base64) {
  const data = await decompressed(base64).json();
  const columns = data.models.flatMap((model) => Object.values(model.failures));
  await Promise.all(columns.map(async (column) => (column.codes = await unpackCodes(column))));
  return data;
}
