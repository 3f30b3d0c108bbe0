import json
from base64 import b64encode

from tests.harness.clients import ok
from tests.importing.files import card, paths, picture, send, zipped


def asset(path, kind="emotion", name="glad"):
    return {"type": kind, "uri": path if ":" in path else f"embeded://{path}", "name": name, "ext": "png"}


def charx(assets, files):
    return zipped({"card.json": json.dumps(card(3, assets=assets))} | files)


def test_an_asset_over_the_limit_is_left_out_and_named(operator):
    files = {"assets/big.png": "0" * 60_000, "assets/small.png": "0"}
    answer = send(operator.tenant(file_bytes=50_000), charx(list(map(asset, files)), files))
    assert paths(answer) == ["assets/small.png", "card.json", "config.json", "instructions.md"]
    assert "file_bytes (50,000) were not saved: assets/big.png" in ok(answer)["notes"][-1]


def test_assets_that_fit_alone_but_not_together_are_kept_in_order(operator):
    files = {f"assets/{number}.png": "0" * 40_000 for number in range(3)}
    answer = send(operator.tenant(character_bytes=100_000), charx(list(map(asset, files)), files))
    assert paths(answer)[:3] == ["assets/0.png", "assets/1.png", "card.json"]
    assert "character_bytes (100,000) were not saved: assets/2.png" in ok(answer)["notes"][-1]


def test_as_many_assets_as_fit_are_kept_and_the_main_icon_is_among_them(author):
    files = {f"assets/{number}.png": "" for number in range(2100)}
    assets = [*map(asset, files), asset("assets/main.png", "icon", "main")]
    files |= {f"x_meta/{number}.json": "{}" for number in range(2100)} | {"assets/main.png": picture()}
    answer = send(author, charx(assets, files))
    assert len(paths(answer)) == 2000
    assert "character_files (2,000) were not saved: assets/1996.png" in ok(answer)["notes"][-1]
    assert author.get("/characters/odile/avatar").content == picture()


def test_assets_from_elsewhere_in_the_zip_go_under_assets(author):
    files = {"face.png": picture(), "agents/a.js": "", "module.risum": "x"}
    answer = send(author, charx([asset("face.png", "icon", "main"), asset("agents/a.js")], files))
    assert paths(answer)[:3] == ["assets/agents/a.js", "assets/face.png", "card.json"]
    moved, left_out, not_run, _ = ok(answer)["notes"]
    assert ("face.png" in moved, "module.risum" in left_out, "not run" in not_run) == (True, True, True)
    assert author.get("/characters/odile/avatar").content == picture()


def test_assets_in_a_data_url_or_a_pngs_chunks_become_files(author):
    inline = asset(f"data:image/png;base64,{b64encode(picture()).decode()}", "icon", "main")
    content = picture(ccv3=card(3, assets=[inline, asset("__asset:1")]), **{"chara-ext-asset_:1": "a sound"})
    assert paths(send(author, content))[:3] == ["assets/1", "assets/icon/0-main.png", "card.json"]
