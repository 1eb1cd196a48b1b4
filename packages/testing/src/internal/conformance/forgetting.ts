/** Forgetting a subject, encrypting what was stored earlier, master keys, and keys that a failover loses. */
import type { Kit } from "./fixtures.ts"
import { encrypting } from "./forgetting/encrypting.ts"
import { erasing } from "./forgetting/erasing.ts"
import { lostKeys } from "./forgetting/lostKeys.ts"
import { masterKeys } from "./forgetting/masterKeys.ts"

export const forgetting = (kit: Kit): void => {
  erasing(kit)
  encrypting(kit)
  masterKeys(kit)
  lostKeys(kit)
}
