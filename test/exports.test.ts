import { globSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "vitest"

// The formatter starts every top-level statement, and nothing else that is a word, in the first column.
const declaration =
  /^export (?:abstract |async |declare )*(const|let|function|class|interface|type|namespace)\*? (\w+)/gm
const relativeImport = /^import (?:type )?(?:\* as (\w+)|\{([^}]*)\}) from "((?:\.|#core)[^"]+)"/gm

const read = (file: string) => {
  const text = readFileSync(file, "utf8")
  const exports = Array.from(text.matchAll(declaration), ({ 1: kind, 2: name, index }) => ({
    name: name!,
    isType: kind === "type" || kind === "interface",
    isDocumented: /\/\*\*(?:(?!\*\/).)*\w(?:(?!\*\/).)*\*\/\n$/s.test(
      text.slice(text.lastIndexOf("/**", index), index)
    ),
    statement: text.slice(index).split(/\n(?=[\w/])/, 1)[0]!
  }))
  const imports = [...text.matchAll(relativeImport)].flatMap(([, namespace, list, path]) => {
    const names =
      namespace === undefined
        ? list!.split(",").map((item) => /(?:type )?(\w+)/.exec(item)?.[1])
        : Array.from(text.matchAll(new RegExp(`(?<![\\w/])${namespace}\\.(\\w+)`, "g")), ([, name]) => name)
    const target = path!.startsWith(".")
      ? join(dirname(file), path!)
      : `${path!.replace("#core", "packages/core/src/internal")}.ts`
    return names.map((name) => `${target}: ${name}`)
  })
  return { file, exports, imports }
}

const publicModules = globSync("packages/*/src/*.ts").map(read)
const internalModules = globSync("packages/*/src/internal/**/*.ts").map(read)

describe("the source", () => {
  it("is found, and has exports of both kinds", () => {
    for (const modules of [publicModules, internalModules])
      expect(modules.flatMap(({ exports }) => exports).length).toBeGreaterThan(100)
  })

  it("has a doc comment on every public export", () => {
    const bare = publicModules.flatMap(({ exports, file }) =>
      exports.filter(({ isDocumented }) => !isDocumented).map(({ name }) => `${file}: ${name}`)
    )
    expect(bare).toEqual([])
  })

  it("shares with other packages only the parts of core's inside that are meant for that", () => {
    const shared =
      /^packages\/core\/src\/internal\/(shared\/\w+|log\/(decode|rewinds|sharedLog|tail)|catalog\/putBack|model\/limits|codec\/(json|unions|personal\/\w+)|personal\/(texts|shownTexts)|command\/held(Values)?|history\/amend|follow\/(placement|renewal))\.ts/
    const reaching = [...publicModules, ...internalModules]
      .filter(({ file }) => !file.startsWith("packages/core/"))
      .flatMap(({ imports }) => imports.filter((each) => each.startsWith("packages/core/")))
    expect(reaching.length).toBeGreaterThan(0)
    expect(reaching.filter((each) => !shared.test(each))).toEqual([])
  })

  it("has no internal export that nothing imports, but for a type that another export names", () => {
    const imported = new Set([...publicModules, ...internalModules].flatMap(({ imports }) => imports))
    const unused = internalModules.flatMap(({ exports, file }) => {
      const isNamed = (name: string) =>
        exports.some((other) => other.name !== name && new RegExp(`\\b${name}\\b`).test(other.statement))
      return exports.filter(({ isType, name }) => !(isType && isNamed(name))).map(({ name }) => `${file}: ${name}`)
    })
    expect(unused.filter((each) => !imported.has(each))).toEqual([])
  })
})
