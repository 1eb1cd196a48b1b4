/**
 * Loaded first by each process that a test starts. Such a process has some 6,000 imports, and Node looks at the file
 * system and parses a package.json for each of them. That is half of the time of a short command, and the tests start
 * hundreds. This answers the imports of the library's source and of Effect from memory. Node resolves all others.
 */
import { registerHooks, type ResolveFnOutput } from "node:module"

const root = new URL("../..", import.meta.url).href

/** These folders have only ES modules, and each name that they import means the same in all of them. */
const isPlain = (url: string) =>
  url.startsWith(root) && /^(packages\/\w+\/src|node_modules\/effect\/dist)\//.test(url.slice(root.length))

const resolvedNames = new Map<string, ResolveFnOutput>()

registerHooks({
  resolve(specifier, context, resolveByNode) {
    const { conditions, parentURL = "" } = context
    if (!isPlain(parentURL) || !conditions.includes("import")) return resolveByNode(specifier, context)
    if (/^\..*\.[jt]s$/.test(specifier)) {
      const format = specifier.endsWith(".ts") ? "module-typescript" : "module"
      return { url: new URL(specifier, parentURL).href, format, shortCircuit: true }
    }
    if (!/^(effect|eventfold|#core)\//.test(specifier)) return resolveByNode(specifier, context)
    if (!resolvedNames.has(specifier)) resolvedNames.set(specifier, resolveByNode(specifier, context))
    return { ...resolvedNames.get(specifier)!, shortCircuit: true }
  }
})
