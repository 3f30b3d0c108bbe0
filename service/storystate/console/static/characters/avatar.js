import { nullIfMissing, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { button } from "../ui/buttons.js";
import { pickFiles } from "../ui/files.js";
import { portrait } from "./portrait.js";

const AVATAR = "avatar.png";
const TYPES = ["png", "jpeg", "gif", "webp", "avif"].map((type) => `image/${type}`);
const DRAWN_WIDTH = 192;

const decode = (blob) => createImageBitmap(blob, { resizeWidth: DRAWN_WIDTH, resizeQuality: "high" }).catch(() => null);

/** The character's picture, and a button that replaces it at once. */
export async function avatarPicker(project) {
  const frame = h("div.avatar");
  let etag;

  async function render() {
    const response = await send("GET", `${project.route}/avatar`).catch(nullIfMissing);
    // Without a file of its own, the avatar is one of the card's assets.
    etag = project.paths.includes(AVATAR) ? (response?.headers.get("ETag") ?? "*") : undefined;
    const picture = response && (await decode(await response.blob()));
    fill(frame, picture ? drawn(picture) : portrait(project.view));
  }

  async function choose() {
    const [file] = await pickFiles(TYPES.join(","));
    if (!file) return;
    if (!TYPES.includes(file.type) || !(await decode(file)))
      throw new Error(`${file.name} is not a PNG, JPEG, GIF, WebP or AVIF picture.`);
    try {
      await project.write(AVATAR, file, etag);
    } catch (error) {
      if (error.status !== 412) throw error;
      await project.refresh();
      throw new Error("The picture was changed elsewhere. Choose yours again to replace that one.");
    } finally {
      await render();
    }
  }

  await render();
  return h("div.row", frame, button("Choose a picture…", choose, { symbol: "upload" }));
}

/** An img could not send the key, and the page's policy allows no blob URL. */
function drawn(picture) {
  const canvas = h("canvas", { width: picture.width, height: picture.height, role: "img", "aria-label": "Avatar" });
  canvas.getContext("2d").drawImage(picture, 0, 0);
  return canvas;
}
