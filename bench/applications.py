"""Three client-rendered sites as static files: a Vue shop, a React shop and a manual in docsify."""

import json
import random
import shutil
import subprocess
from pathlib import Path

from bench.measure import HERE
from bench.sites import WORDS

PACKAGES = ("docsify@5.1.0", "esbuild@0.28", "react@19", "react-dom@19", "react-router-dom@6")
LIBRARIES = ("vue", "jquery", "lodash", "moment")
VUE = """
const data = location.pathname.replace(".html", ".json");
const template = `<main><h1>{{ name }}</h1><p class="value">{{ price }}</p>
  <a class="page" v-for="n in links" :href="n + '.html'">Product {{ n }}</a></main>`;
fetch(data).then((r) => r.json()).then((data) => new Vue({ el: "#app", data, template }));
"""
REACT = """
import { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { BrowserRouter, Link, Route, Routes, useParams } from "react-router-dom";

function Product() {
  const { file } = useParams();
  const [product, setProduct] = useState();
  useEffect(() => {
    fetch(file.replace(".html", ".json")).then((r) => r.json()).then(setProduct);
  }, [file]);
  if (!product) return <p>Loading…</p>;
  const link = (n) => <Link className="page" key={n} to={`/react/${n}.html`}>Product {n}</Link>;
  const { name, price, links } = product;
  return <main><h1>{name}</h1><p className="value">{price}</p>{links.map(link)}</main>;
}
createRoot(document.getElementById("app")).render(
  <BrowserRouter>
    <Routes><Route path="/react/:file" element={<Product />} /></Routes>
  </BrowserRouter>
);
"""


def node_modules():
    folder = HERE / ".peers" / "node"
    if not (folder / "node_modules" / "docsify").is_dir():
        if not shutil.which("npm"):
            raise SystemExit("The benchmark needs npm: apt-get install npm")
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, *PACKAGES], check=True)
    return folder / "node_modules"


def links_of(n, pages):
    return [each for each in range(8 * n + 1, 8 * n + 9) if each < pages]


def write_shop(folder, pages, scripts):
    tags = "".join(f'<script src="{name}"></script>' for name in scripts)
    head = '<!doctype html><title>Shop</title><link rel="stylesheet" href="shop.css">'
    (folder / "shop.css").write_text("main { margin: 2em auto }\n" * 300)
    for n in range(pages):
        product = {"name": f"Product {n}", "price": f"${n}.50", "links": links_of(n, pages)}
        (folder / f"{n}.json").write_text(json.dumps(product))
        (folder / f"{n}.html").write_text(f'{head}<div id="app">Loading</div>{tags}')


def write_vue(folder, pages):
    for name in LIBRARIES:
        library = Path(f"/usr/share/javascript/{name}/{name}.min.js")
        if not library.exists():
            raise SystemExit(f"The benchmark needs: apt-get install libjs-{name}")
        shutil.copy(library, folder)
    (folder / "shop.js").write_text(VUE)
    write_shop(folder, pages, [*(f"{name}.min.js" for name in LIBRARIES), "shop.js"])
    return "0.html"


def write_react(folder, pages):
    modules = node_modules()
    build = [modules / ".bin/esbuild", "--loader=jsx", "--jsx=automatic", "--bundle", "--minify"]
    with (folder / "shop.js").open("w") as bundle:
        subprocess.run(build, input=REACT, text=True, cwd=modules.parent, stdout=bundle, check=True)
    write_shop(folder, pages, ["shop.js"])
    return "0.html"


def write_docsify(folder, pages):
    shutil.copy(node_modules() / "docsify/dist/docsify.min.js", folder)
    shutil.copy(node_modules() / "docsify/dist/themes/core.min.css", folder)
    (folder / "index.html").write_text(
        '<!doctype html><title>Manual</title><link rel="stylesheet" href="core.min.css">'
        '<div id="app"></div><script>$docsify = {}</script><script src="docsify.min.js"></script>'
    )
    for n in range(pages):
        dice = random.Random(n)
        parts = [f"# Chapter {n}", f'<p class="value">Revision {n}</p>']
        for section in range(6):
            parts += [f"## Section {section}", " ".join(dice.choices(WORDS, k=120))]
        parts += [f'<a class="page" href="#/{m}">Chapter {m}</a>' for m in links_of(n, pages)]
        (folder / f"{n}.md").write_text("\n\n".join(parts))
    return "index.html#/0"


SITES = {"vue": write_vue, "react": write_react, "docsify": write_docsify}
