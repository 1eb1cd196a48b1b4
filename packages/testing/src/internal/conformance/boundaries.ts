/** Decisions across streams and rows of inline views. */
import { committing } from "./boundaries/committing.ts"
import { conflicting } from "./boundaries/conflicting.ts"
import { inTransactions } from "./boundaries/inTransactions.ts"
import { repeating } from "./boundaries/repeating.ts"
import { withTenants } from "./boundaries/withTenants.ts"
import { withViews } from "./boundaries/withViews.ts"
import type { Kit } from "./fixtures.ts"

export const boundaries = (kit: Kit): void => {
  for (const declare of [committing, conflicting, repeating, withTenants, inTransactions, withViews]) declare(kit)
}
