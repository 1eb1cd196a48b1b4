/**
 * Commands that queue on one stream or row are decided one after another in memory, and committed together.
 *
 * A command that meets no other is sent at once. While it is on its way, the next one builds on its result, and waits
 * in a group that later commands join. The group is sent as one commit once all that it builds on has been committed. If
 * any of that fails, the group is never sent, and its members go again.
 */
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import type { Commit } from "../../../Commit.ts"
import { StorageError, VersionConflict } from "../../../Errors.ts"
import type { EventStore } from "../../../EventStore.ts"
import type { Cache } from "../cache.ts"
import { type Conflict, conflict, streamChanged } from "../command.ts"
import { ask, doubtAfter, keepAll, type Reply, type Sent } from "../send.ts"
import { addNeeds, canMerge, merge, type Needs, needsOf } from "./merge.ts"

/** A stream or a row as of one version. A row's version is its stamp. */
interface Versioned {
  readonly version: number
  readonly last?: { readonly id: string } | undefined
  readonly bytes: number
}

/** A stream or a row that a commit reads or writes. `A` is `any` by default, since one commit has both kinds. */
export interface Claim<A extends Versioned = any> {
  readonly key: string
  readonly kind: "stream" | "row"
  /** Where its kind of value is kept. Only the commands that use the same cache can build on each other's values. */
  readonly cache: Cache<A>
  readonly before: A
  readonly after: A
  /** Whether the command would take up another's newer value if it went again. */
  readonly canFollow: boolean
}

export interface Groups {
  /** The value that a key will have once the commands on their way are committed, if there are any. */
  readonly peek: <A extends Versioned>(key: string, cache: Cache<A>) => A | undefined
  readonly submit: (
    commit: Commit,
    claims: ReadonlyArray<Claim>,
    onQueued: (() => void) | undefined
  ) => Effect.Effect<Sent, StorageError>
}

interface Member {
  readonly commit: Commit
  readonly claims: ReadonlyArray<Claim>
  /** Absent for a command that was sent at once, by its own fiber. */
  readonly waiting?: {
    readonly context: Context.Context<never>
    readonly resume: (sent: Exit.Exit<Sent, StorageError>) => void
    group?: Group
  }
}

interface Group {
  readonly members: Array<Member>
  /** Present until it is sent. */
  open: { readonly needs: Needs; readonly buildsOn: Set<Group> } | undefined
  /** The open groups that build on it, and whoever waits for its end. */
  readonly successors: Set<Group>
  readonly watchers: Array<() => void>
  sender?: Fiber.Fiber<unknown, unknown>
  interrupted: number
}

/** The last claim on a key. */
interface Tip {
  group: Group
  readonly claim: Claim
}

const makeGroup = (members: Array<Member>, open: Group["open"]): Group => ({
  members,
  open,
  successors: new Set(),
  watchers: [],
  interrupted: 0
})

const isSameVersion = (a: Versioned, b: Versioned): boolean =>
  a.version === b.version && (b.last === undefined || a.last?.id === b.last.id)

/** What the store's refusal of a group means for a command that it need not have been about. */
const sharedConflict = (answer: Reply | undefined, { members }: Group): Conflict => {
  if (answer instanceof VersionConflict) return streamChanged(answer)
  if (answer === "epoch changed") return conflict(answer)
  if (answer !== "row changed") return conflict("disbanded")
  const rows = members.flatMap(({ claims }) => claims.filter(({ kind }) => kind === "row").map(({ key }) => key))
  // The rows that several members share are the likeliest to be contended.
  const counts = Map.groupBy(rows, (key) => key)
  return conflict(
    answer,
    [...counts.keys()].sort((a, b) => counts.get(b)!.length - counts.get(a)!.length)
  )
}

export const makeGroups = (events: EventStore["Service"]): Groups => {
  const tips = new Map<string, Tip>()

  const forget = (group: Group): void => {
    for (const { claims } of group.members)
      for (const { key } of claims) if (tips.get(key)?.group === group) tips.delete(key)
  }

  const wake = ({ members, watchers }: Group, outcome: Exit.Exit<Sent, StorageError>): void => {
    for (const { waiting } of members) waiting?.resume(outcome)
    for (const watcher of watchers) watcher()
  }

  /** Gives a group that is on its way the tips back which a cancelled one had taken from it. */
  const reclaim = (group: Group): void => {
    for (const { claims } of group.members.toReversed())
      for (const claim of claims) if (!tips.has(claim.key)) tips.set(claim.key, { group, claim })
  }

  /** Ends open groups. All their tips go before any member is woken, so that none builds on them again. */
  const cancel = (groups: ReadonlyArray<Group>, why: Conflict, failed?: Group): void => {
    for (const group of groups) {
      forget(group)
      for (const earlier of group.open!.buildsOn) {
        earlier.successors.delete(group)
        if (earlier !== failed) reclaim(earlier)
      }
      group.open = undefined
    }
    for (const group of groups) wake(group, Exit.succeed(why))
  }

  const settle = (group: Group, exit: Exit.Exit<Reply, StorageError>): void => {
    const answer = Exit.isSuccess(exit) ? exit.value : undefined
    forget(group)
    for (const { claims } of group.members)
      if (answer === "committed") keepAll(claims)
      else doubtAfter(answer, claims)
    if (answer === "committed") {
      for (const next of group.successors)
        if (next.open?.buildsOn.delete(group) && next.open.buildsOn.size === 0) send(next)
      return wake(group, exit)
    }

    const shared = sharedConflict(answer, group)
    cancel([...group.successors], shared, group)
    // Any other failure has stored nothing, and may be one member's doing.
    const error = Exit.isFailure(exit) ? Cause.squash(exit.cause) : undefined
    const isUnknown = Exit.isFailure(exit) && !(error instanceof StorageError && error.reason === "Failed")
    const problem = "the commit that it was part of was cut off"
    if (isUnknown && !(error instanceof StorageError))
      return wake(group, Exit.fail(new StorageError({ reason: "Unavailable", problem })))
    wake(group, group.members.length === 1 || isUnknown ? exit : Exit.succeed(shared))
  }

  /** The group is sent by a fiber of its own, which is interrupted only if all its members are. */
  const send = (group: Group): void => {
    group.open = undefined
    const commits = group.members.map(({ commit }) => commit)
    // The commands before it go on first, so that a stream's commits are announced in their order.
    const sending = Effect.andThen(Effect.yieldNow, () => ask(events, merge(commits), false))
    group.sender = Effect.runForkWith(group.members[0]!.waiting!.context)(sending)
    group.sender.addObserver((exit) => settle(group, exit as Exit.Exit<Reply, StorageError>)) // the exit of `ask`
  }

  const claimAll = (group: Group, claims: ReadonlyArray<Claim>): void => {
    for (const claim of claims) tips.set(claim.key, { group, claim })
  }

  const enrol = (group: Group, member: Member): void => {
    group.members.push(member)
    member.waiting!.group = group
    claimAll(group, member.claims)
  }

  /** Joins the member and the open groups that it touches into one group, which builds on the others. */
  const join = (member: Member, touched: ReadonlyArray<Group>, needs: Needs): void => {
    const [first, ...others] = touched.filter(({ open }) => open !== undefined)
    const group = first ?? makeGroup([], { needs, buildsOn: new Set() })
    const { buildsOn } = group.open!
    for (const other of others) {
      for (const earlier of other.open!.buildsOn) {
        earlier.successors.delete(other)
        buildsOn.add(earlier)
      }
      for (const each of other.members) enrol(group, each)
      group.watchers.push(...other.watchers)
      addNeeds(group.open!.needs, other.open!.needs)
    }
    if (first !== undefined) addNeeds(group.open!.needs, needs)
    for (const earlier of touched) if (earlier.open === undefined) buildsOn.add(earlier)
    for (const earlier of buildsOn) earlier.successors.add(group)
    enrol(group, member)
  }

  /**
   * An interrupted command is not sent later, so the others, who may have built on it, have to go again. With a key they
   * take turns, and do not overtake each other.
   */
  const withdraw = (member: Member): void => {
    const group = member.waiting!.group!
    if (group.open !== undefined) cancel([group], conflict("postponed", [member.claims[0]!.key]))
    else if (++group.interrupted === group.members.length) group.sender?.interruptUnsafe()
  }

  /** The groups that a commit builds on, or else why it cannot be sent, and which group has to end before it goes again. */
  const inspect = (
    claims: ReadonlyArray<Claim>
  ): Array<Group> | { readonly conflict: Conflict; readonly after?: Group } => {
    const touched: Array<Group> = []
    for (const { before, cache, canFollow, key, kind } of claims) {
      const tip = tips.get(key)
      if (tip === undefined) {
        const cached = cache.get(key)?.version ?? before.version
        const isOutdated = kind === "stream" ? cached > before.version : canFollow && cached !== before.version
        if (isOutdated) return { conflict: conflict("overtaken", [key]) }
      } else if (!isSameVersion(tip.claim.after, before)) {
        const isAhead = kind === "row" || tip.claim.after.version > before.version
        const canGoOn = canFollow && isAhead && peek(key, cache) !== undefined
        return { conflict: conflict("overtaken", [key]), ...(!canGoOn && { after: tip.group }) }
      } else if (!touched.includes(tip.group)) touched.push(tip.group)
    }
    return touched
  }

  /** A fiber may be paused between any two effects, so one callback both looks at the groups and takes its place among them. */
  const submit: Groups["submit"] = (commit, claims, onQueued) =>
    Effect.withFiber(({ context }) => {
      let own: Group | undefined
      const sent = Effect.callback<Sent, StorageError>((resume) => {
        const goAgain = (why: Conflict, after: Group | undefined): void =>
          after === undefined
            ? resume(Effect.succeed(why))
            : void after.watchers.push(() => resume(Effect.succeed(why)))
        const touched = inspect(claims)
        if (!Array.isArray(touched)) return goAgain(touched.conflict, touched.after)
        if (touched.length === 0) {
          own = makeGroup([{ commit, claims }], undefined)
          // Nothing builds on a mere check.
          if (!commit.onlyChecks) claimAll(own, claims)
          onQueued?.()
          return resume(ask(events, commit, false))
        }

        const needs = needsOf(commit)
        const open = touched.filter((group) => group.open !== undefined)
        if (!canMerge([...open.map((group) => group.open!.needs), needs])) {
          // With the key, those who found no room queue for turns, and do not all decide again for each group.
          const { key } = claims.find(({ key }) => tips.get(key)?.group === open[0])!
          return goAgain(conflict("postponed", [key]), open[0])
        }
        const member = { commit, claims, waiting: { context, resume } }
        join(member, touched, needs)
        onQueued?.()
        return Effect.sync(() => withdraw(member))
      })
      return Effect.onExit(sent, (exit) => {
        if (own !== undefined) settle(own, exit as Exit.Exit<Reply, StorageError>) // the exit of `ask`
        return Exit.void
      })
    })

  const peek: Groups["peek"] = (key, cache) => {
    const claim = tips.size === 0 ? undefined : tips.get(key)?.claim
    return claim?.cache === cache && claim.after.bytes < Infinity ? claim.after : undefined
  }

  return { peek, submit }
}
