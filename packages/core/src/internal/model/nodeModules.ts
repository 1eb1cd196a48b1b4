/** One of Node's own modules, if the runtime has it. Core also runs where they are absent, so it imports none. */
export const builtInModule = <Module>(name: `node:${string}`): Module | undefined =>
  Object(globalThis).process?.getBuiltinModule?.(name)
