import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"

/** The TypeScript blocks of a page. Each names its file in its first line, and a text block after it is its output. */
export const samplesOf = (page: string) =>
  [...readFileSync(page, "utf8").matchAll(/^```ts\n(.*?)^```\n(?:\n```text\n(.*?)^```)?/gms)].map(
    ([, code, output]) => {
      const file = /^\/\/ ([\w.-]+\.ts)\n/.exec(code!)?.[1]
      if (file === undefined) throw new Error(`A block in ${page} does not start with its file's name`)
      return { page, file, code: code!, output: output ?? "" }
    }
  )

export const writeSamples = (folder: string, samples: ReturnType<typeof samplesOf>) => {
  mkdirSync(folder, { recursive: true })
  for (const { code, file } of samples) writeFileSync(join(folder, file), code, { flag: "wx" })
}

const proseOf = (page: string) => readFileSync(page, "utf8").replace(/^```.*?^```/gms, "")

/** The targets of a page's links within the repository. */
export const linksOf = (page: string) => [...proseOf(page).matchAll(/\]\((?!https:)([^)]+)/g)].map(([, link]) => link!)

/** The anchors of a page's headings, as GitHub makes them. */
export const anchorsOf = (page: string) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-")
  )
