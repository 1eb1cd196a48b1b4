/** Stops code that does not end. A fold may loop for ever on a made-up state that no real history reaches. */
import * as Option from "effect/Option"
import { builtInModule } from "../nodeModules.ts"

interface Vm {
  readonly createContext: (globals: object) => object
  readonly runInContext: (code: string, context: object, options: { readonly timeout: number }) => unknown
}

/** JavaScript has no way to do this of its own. Node has one, and a runtime without it runs the code unwatched. */
const vm = builtInModule<Vm>("node:vm")

const globals: { run?: () => unknown } = {}
let context: object | undefined

/** Gives none if `run`, which must throw nothing, had to be stopped. */
export const withinMillis = <A>(timeout: number, run: () => A): Option.Option<A> => {
  if (vm === undefined) return Option.some(run())
  globals.run = run
  context ??= vm.createContext(globals)
  return Option.liftThrowable(() => vm.runInContext("run()", context!, { timeout }) as A)() // it gives what `run` does
}
