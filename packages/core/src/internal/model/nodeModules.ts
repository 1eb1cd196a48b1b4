declare const globalThis: { readonly process?: { readonly getBuiltinModule?: <Module>(name: string) => Module } }

/** One of Node's own modules, if the runtime has it. Core also runs where they are absent, so it imports none. */
export const builtInModule = <Module>(name: `node:${string}`): Module | undefined =>
  globalThis.process?.getBuiltinModule?.<Module>(name)
