interface Runtime {
  readonly process?: { readonly getBuiltinModule?: <Module>(name: string) => Module }
}

/** One of Node's own modules, if the runtime has it. Core also runs where they are absent, so it imports none. */
export const builtInModule = <Module>(name: `node:${string}`): Module | undefined =>
  (globalThis as Runtime).process?.getBuiltinModule?.<Module>(name) // core is compiled without Node's types
