import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { Metadata, Repository, TenantResolver } from "eventfold"
import { scratchSqlite } from "../../../test/support/databases.ts"
import { Account, Paid, TenantAccount } from "./fixtures/bank.ts"
import { deployment } from "./support.ts"

const paid = (cents: number) => Paid.make({ cents })

/** Account "a" has caused an event in "b", and that one another in a stream whose id would drive a terminal. */
const bank = Effect.gen(function* () {
  const { cli, here } = yield* deployment(yield* scratchSqlite)
  yield* here(
    Effect.gen(function* () {
      const { history, save } = yield* Repository.make(Account)
      const lastOf = (id: string) => Effect.map(Stream.runCollect(history(id)), (all) => all.at(-1)!)
      yield* save("a", 0, [paid(1), paid(2)])
      yield* Metadata.causedBy(yield* lastOf("a"))(save("b", 0, [paid(3)]))
      yield* save("long", 0, Array(2100).fill(paid(1)))
      yield* Metadata.causedBy(yield* lastOf("b"))(save("c\x1b[2J", 0, [paid(4)]))
    })
  )
  return {
    cli,
    here,
    lines: (line: string) => Effect.map(cli(line), ({ stdout }) => stdout.trimEnd().split("\n")),
    json: (line: string) =>
      Effect.map(cli(`${line} --json`), ({ stderr, stdout }) =>
        stdout === "" ? expect.fail(stderr) : JSON.parse(stdout)
      )
  }
})

it.live(
  "streams are listed, and their states and steps are shown",
  () =>
    Effect.gen(function* () {
      const { cli, here, json, lines } = yield* bank
      const ofTenant = Effect.flatMap(Repository.make(TenantAccount), ({ save }) => save("a", 0, [paid(5)]))
      yield* here(ofTenant.pipe(TenantResolver.withTenant("acme"), Effect.provide(TenantResolver.layer)))
      const listed = yield* cli("streams list --limit 3")
      expect(listed.stdout).toMatch(
        /^AGGREGATE.*\naccount +- +a +2 .* paid\naccount +- +b .*\naccount +- +c\\u001b\[2J .*\n$/
      )
      expect(listed.stderr).toContain("Raise --limit")
      expect(yield* json("streams list --tenant acme --prefix a")).toMatchObject([{ stream: { tenant: "acme" } }])
      expect(yield* json("tenants list")).toEqual(["acme"])

      expect(yield* lines("streams state account a --at 1")).toEqual(["1"])
      expect(yield* cli(`streams state ${TenantAccount.name} a`)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("--tenant")
      })
      const steps = yield* lines("streams steps account long --after 1800 --limit 1000")
      expect([steps.length, steps.at(-1)]).toEqual([
        301,
        expect.stringMatching(/2100 +paid v1 +paid v1 +2099 -> 2100$/)
      ])
    }),
  120_000
)

it.live(
  "the log is searched, causes are shown as a tree, and a view's rows are listed",
  () =>
    Effect.gen(function* () {
      const { cli, json, lines } = yield* bank
      const positions = (flags: string) =>
        Effect.map(json(`events list ${flags}`), (events: Array<{ position: number }>) =>
          events.map((each) => each.position)
        )
      expect(yield* positions("--stream a")).toEqual([2, 1])
      expect(yield* positions("--after 1 --until 252 --limit 300")).toEqual(
        Array.from({ length: 251 }, (_, n) => n + 2)
      )
      expect((yield* lines("events causes account b 1")).map((line) => line.replace(/ +\d{4}-.*/, ""))).toEqual([
        `  paid  account "a" #2`,
        `>   paid  account "b" #1`,
        `      paid  account "c\\u001b[2J" #1`
      ])
      const spans: Array<{ perSecond: number }> = yield* json("events rate --minutes 60")
      expect(spans.reduce((sum, { perSecond }) => sum + perSecond * 60, 0)).toBeCloseTo(2104)

      yield* cli("projections run totals")
      expect(yield* json("projections rows totals --key b")).toEqual([{ key: "b", value: 3 }])
      expect(yield* lines("projections faults totals")).toEqual([expect.stringContaining(`No event holds up "totals"`)])
    }),
  120_000
)
