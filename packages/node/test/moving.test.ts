import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Personal, Projector, Repository, TenantResolver } from "eventfold"
import { readdirSync, readFileSync, statSync } from "node:fs"
import { scratchFolder, scratchSqlite } from "../../../test/support/databases.ts"
import { run } from "../../../test/support/processes.ts"
import { app, forgotten, member } from "../../testing/src/internal/conformance/forgetting/shared.ts"
import { exported, otherStorage } from "../../testing/src/internal/conformance/moving/shared.ts"
import { Account, Journal, Noted, Paid, TenantAccount } from "./fixtures/bank.ts"
import { bin, deployment } from "./support.ts"

const makeDeployment = Effect.gen(function* () {
  const url = yield* scratchSqlite
  const piped = (input: string, ...args: Array<string>) =>
    run([bin, "import", ...args], { input, env: { EVENTFOLD_DATABASE_URL: url } })
  return { ...(yield* deployment(url)), piped }
})

const fill = Effect.gen(function* () {
  yield* (yield* Repository.make(Account)).append("a/1", 0, [
    Paid.make({ cents: 1 }),
    Noted.make({ text: "\u202e\x7f" })
  ])
  yield* Projector.catchUp(Journal)
  yield* (yield* Repository.make(TenantAccount))
    .append("a", 0, [Paid.make({ cents: 2 })])
    .pipe(TenantResolver.withTenant("acme"))
}).pipe(Effect.provide(TenantResolver.layer))

const filled = Effect.tap(makeDeployment, ({ here }) => here(fill))

const eventsOf = (text: string) => text.split("\n").filter((line) => line.startsWith(`{"type":"event"`))

it.live("export and import go through a file or a pipe, with progress on standard error", () =>
  Effect.gen(function* () {
    const [source, target, folder] = [yield* filled, yield* makeDeployment, yield* scratchFolder]
    const file = `${folder}/all.jsonl`
    expect(yield* source.cli(`export ${file}`)).toMatchObject({ code: 0, stdout: "" })
    expect([readdirSync(folder), statSync(file).mode & 0o777]).toEqual([["all.jsonl"], 0o600])
    expect(yield* source.cli(`export ${file}`)).toMatchObject({ code: 2, stderr: expect.stringContaining("exists") })
    const text = readFileSync(file, "utf8")
    expect(text).toContain("\u202e\x7f")

    expect(yield* target.piped(text.slice(0, -5))).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/eventfold: Invalid line \d+: it is cut off/)
    })
    expect(yield* target.piped(text)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^Imported 3 events.\nSubscribers and relays go on where they were/),
      stderr: expect.stringContaining("storing: 3 of 3 (100%)")
    })
    expect(JSON.parse((yield* target.cli(`import ${file} --json`)).stdout)).toMatchObject({ stored: 0, skipped: 3 })
    expect(eventsOf((yield* target.cli("export")).stdout)).toEqual(eventsOf(text))
  })
)

it.live("--tenant and --stream choose a part, which is delivered only with --deliver", () =>
  Effect.gen(function* () {
    const [source, target] = [yield* filled, yield* makeDeployment]
    const [stream, tenant] = [
      yield* source.cli("export --stream account/a/1"),
      yield* source.cli("export --tenant acme")
    ]
    expect((yield* target.piped(stream.stdout)).stdout).toBe(
      "Imported 2 events.\nSubscribers and relays do not get the imported events.\n"
    )
    expect((yield* target.piped(tenant.stdout, "--deliver")).stdout).toBe(
      "Imported 1 event.\nSubscribers and relays get the imported events.\n"
    )
    expect(yield* source.cli("export --stream account")).toMatchObject({ code: 2, stdout: "" })
    expect(yield* target.cli("import no-such.jsonl")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("ENOENT")
    })
  })
)

it.live("an import forgets a subject only with --yes, and one stream's import forgets no other subject", () =>
  Effect.gen(function* () {
    const { here, piped } = yield* makeDeployment
    const join = (id: string, mentor: string) => Effect.flatMap(app.start, (all) => all.join(id, mentor))
    const names = here(Effect.flatMap(app.start, (all) => all.namesOf("a")))
    yield* here(join("a", "m"))
    const staging = Effect.all([join("b", "n"), Personal.forget(member("a"))])
    const input = (yield* (yield* otherStorage)(Effect.andThen(staging, exported({ keys: true })))).join("")

    expect(yield* piped(input, "--stream", "member/b")).toMatchObject({ code: 0 })
    expect(yield* piped(input)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("destroys the keys of 1 subject")
    })
    expect(yield* names).toEqual(["secret a", "secret m"])
    expect(yield* piped(input, "--yes")).toMatchObject({ code: 0 })
    expect(yield* names).toEqual([forgotten, "secret m"])
  })
)
