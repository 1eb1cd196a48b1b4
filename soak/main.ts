import { NodeRuntime, NodeServices } from "@effect/platform-node"
import { Effect, Option, Random, Schema } from "effect"
import { Command, Flag } from "effect/cli"
import { scratchSqlite, servers } from "../test/support/databases.ts"
import { soak } from "./soak.ts"

const named = servers.filter(({ available }) => available)
const databases = named.length > 0 ? named : [{ name: "SQLite", scratch: scratchSqlite }]

const flags = {
  seconds: Flag.Int("seconds").pipe(
    Flag.withSchema(Schema.Int.check(Schema.isBetween({ minimum: 1, maximum: 3600 }))),
    Flag.withDefault(60),
    Flag.withDescription("How long the faults go on, for each database")
  ),
  seed: Flag.String("seed").pipe(Flag.withDefault("1"), Flag.withDescription("Chooses the operations and the faults")),
  restart: Flag.String("restart").pipe(
    Flag.optional,
    Flag.withDescription("A shell command that restarts the database's server, to run half-way")
  )
}

const listed = (counts: Record<string, number>): string =>
  Object.entries(counts)
    .map(([name, count]) => `${count} ${name}`)
    .join(", ")

const command = Command.make(
  "soak",
  flags,
  Effect.fnUntraced(function* ({ restart, seconds, seed }) {
    const summaries: Array<string> = []
    for (const { name, scratch } of databases) {
      console.error(`Soaking ${name} for ${seconds} s with seed ${seed} ...`)
      const { breaches, faults, work } = yield* Effect.flatMap(scratch, (url) =>
        soak(url, { seconds, seed, restart: Option.getOrUndefined(restart) })
      ).pipe(Effect.scoped, Random.withSeed(seed))
      for (const breach of breaches.slice(0, 20)) console.log(`Breach on ${name}: ${breach}`)
      if (breaches.length > 0) process.exitCode = 1
      summaries.push(`${name}: ${listed(work)}; ${listed(faults)}; ${breaches.length} breaches`)
    }
    console.log(summaries.join("\n"))
  })
)

NodeRuntime.runMain(Effect.provide(Command.run(command, { version: "1" }), NodeServices.layer))
