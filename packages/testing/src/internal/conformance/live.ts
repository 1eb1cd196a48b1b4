import type { Kit } from "./fixtures.ts"
import { asOf } from "./live/asOf.ts"
import { subscribe } from "./live/subscribe.ts"
import { watch } from "./live/watch.ts"

export const live = (kit: Kit): void => {
  asOf(kit)
  subscribe(kit)
  watch(kit)
}
