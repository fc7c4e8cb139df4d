// Three slices through a z map, on the anatomy. Positions are in millimetres throughout.
// A map's voxel holds twice (z in tenths), plus 1 if it survives correction.
"use strict";
(async () => {
  const root = document.getElementById("viewer");
  const content = JSON.parse(document.getElementById("viewer-content").textContent);
  const field = (name) => root.querySelector(`[name=${name}]`);
  const canvases = Array.from(root.querySelectorAll(".planes canvas"));
  const [low, high] = content.bounds;
  const ZOOM = 2;
  // For each plane: the axis that runs across, the one that runs up, and the letters at its sides.
  const PLANES = [[1, 2, "PA"], [0, 2, "LR"], [0, 1, "LR"]];
  const inflated = new Map();
  let point, map, values;

  async function inflate(packed, Type) {
    const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Type(await new Response(stream).arrayBuffer());
  }

  function sample(voxels, { shape, toVoxels }, at) {
    let index = 0;
    for (let axis = 0; axis < 3; axis++) {
      const row = toVoxels[axis];
      const step = Math.floor(row[0] * at[0] + row[1] * at[1] + row[2] * at[2] + row[3] + 0.5);
      if (step < 0 || step >= shape[axis]) return null;
      index = index * shape[axis] + step;
    }
    return voxels[index];
  }

  function zAt(at) {
    const stored = sample(values, content.grid, at);
    if (stored === null || stored === content.outside) return null;
    return { z: (stored >> 1) / 10, survives: Boolean(stored & 1) };
  }

  function colour(z) {
    const last = content.colours.length - 1;
    return content.colours[Math.round(((Math.max(-1, Math.min(1, z / map.limit)) + 1) / 2) * last)];
  }

  function drawPlane(canvas, plane) {
    const [across, up, sides] = PLANES[plane];
    const context = canvas.getContext("2d");
    const picture = context.createImageData(canvas.width, canvas.height);
    const corrected = field("show").value === "corrected";
    const threshold = Number(field("threshold").value);
    const size = map.signed ? Math.abs : Number;
    const at = [...point];
    for (let row = 0, offset = 0; row < canvas.height; row++) {
      at[up] = high[up] - (row + 0.5) / ZOOM;
      for (let column = 0; column < canvas.width; column++, offset += 4) {
        at[across] = low[across] + (column + 0.5) / ZOOM;
        const voxel = zAt(at);
        if (voxel && (corrected ? voxel.survives : size(voxel.z) >= threshold)) {
          picture.data.set(colour(voxel.z), offset);
        } else {
          picture.data.fill(sample(anatomy, content.anatomy.grid, at) ?? 0, offset, offset + 3);
        }
        picture.data[offset + 3] = 255;
      }
    }
    context.putImageData(picture, 0, 0);
    const [x, y] = [(point[across] - low[across]) * ZOOM, (high[up] - point[up]) * ZOOM];
    context.fillStyle = "rgb(255 255 255 / 55%)";
    context.fillRect(x, 0, 1, canvas.height);
    context.fillRect(0, y, canvas.width, 1);
    context.fillStyle = "#fff";
    context.font = "15px sans-serif";
    context.fillText(sides[0], 8, 22);
    context.fillText(sides[1], canvas.width - 18, 22);
  }

  function drawScale() {
    const canvas = root.querySelector(".scale canvas");
    const context = canvas.getContext("2d");
    for (let column = 0; column < canvas.width; column++) {
      context.fillStyle = `rgb(${colour((2 * column / (canvas.width - 1) - 1) * map.limit)})`;
      context.fillRect(column, 0, 1, 1);
    }
    field("low").value = `\u2212${map.limit}`;
    field("high").value = map.limit;
  }

  function describe(voxel) {
    if (!voxel) return "Not tested here";
    const verdict = voxel.survives ? "survives correction" : "does not survive correction";
    return `z score ${voxel.z.toFixed(1).replace("-", "\u2212")}, ${verdict}`;
  }

  function draw() {
    if (!values) return;
    canvases.forEach(drawPlane);
    [..."xyz"].forEach((name, axis) => (field(name).value = Math.round(point[axis] * 10) / 10));
    field("value").value = describe(zAt(point));
    field("cut").value = Number(field("threshold").value).toFixed(1);
    field("threshold").disabled = field("show").value === "corrected";
  }

  function moveTo(at) {
    point = at.map((value, axis) => Math.max(low[axis], Math.min(high[axis], value)));
    draw();
  }

  async function show(key, at = []) {
    const chosen = content.maps.find((each) => each.key === key);
    field("map").value = key;
    if (!inflated.has(key)) inflated.set(key, inflate(chosen.values, Int16Array));
    const voxels = await inflated.get(key);
    if (field("map").value !== key) return; // another map was chosen meanwhile
    [map, values] = [chosen, voxels];
    field("show").value = map.significant ? "corrected" : "uncorrected";
    field("meaning").value = map.meaning;
    drawScale();
    moveTo(at.length ? at : map.peak);
    root.dataset.map = key;
  }

  function preparePlane(canvas, plane) {
    const [across, up] = PLANES[plane];
    canvas.width = (high[across] - low[across]) * ZOOM;
    canvas.height = (high[up] - low[up]) * ZOOM;
    canvas.style.flex = `${canvas.width} 1 0`;
    const follow = (event) => {
      if (!event.buttons) return;
      const scale = (high[across] - low[across]) / canvas.clientWidth;
      const at = [...point];
      at[across] = Math.round(low[across] + event.offsetX * scale);
      at[up] = Math.round(high[up] - event.offsetY * scale);
      moveTo(at);
    };
    canvas.addEventListener("pointerdown", follow);
    canvas.addEventListener("pointermove", follow);
    canvas.addEventListener("keydown", (event) => {
      const move = {
        ArrowLeft: [across, -2], ArrowRight: [across, 2], ArrowDown: [up, -2], ArrowUp: [up, 2],
        PageDown: [plane, -2], PageUp: [plane, 2],
      }[event.key];
      if (!move) return;
      event.preventDefault();
      moveTo(point.with(move[0], point[move[0]] + move[1]));
    });
  }

  const anatomy = await inflate(content.anatomy.values, Uint8Array);
  canvases.forEach(preparePlane);
  field("map").append(...content.maps.map((each) => new Option(each.title, each.key)));
  field("map").addEventListener("change", (event) => show(event.target.value));
  field("show").addEventListener("change", draw);
  field("threshold").addEventListener("input", draw);
  [..."xyz"].forEach((name, axis) =>
    field(name).addEventListener("change", (event) => moveTo(point.with(axis, Number(event.target.value))))
  );
  for (const link of document.querySelectorAll("[data-view]")) {
    const [key, ...at] = JSON.parse(link.dataset.view);
    if (content.maps.some((each) => each.key === key)) link.addEventListener("click", () => show(key, at));
    else link.replaceWith(link.textContent);
  }
  await show(content.maps[0].key);
  root.hidden = false;
})();
