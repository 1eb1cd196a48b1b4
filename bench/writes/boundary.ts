/** eventfold's decisions across streams. */
import { Effect, Option, Result, Schema } from "effect"
import { Aggregate, Boundary, Event, EventLog, Repository, View } from "eventfold"
import { coursesPerStudent, seatsPerCourse } from "./decisions.ts"
import { connect, openCustomers } from "./eventfold.ts"
import { evolveWith, initial, nextOrder } from "./order.ts"
import { orderFields, Placed, StateSchema } from "./schemas.ts"
import type { Enrolments, Open, Transfers } from "./subjects.ts"

export const transfers: Open<Transfers> = Effect.fnUntraced(function* (url, items) {
  const { customers, run, stored } = yield* openCustomers(url, items)
  return {
    ...stored,
    transfer: (from, to) =>
      run(
        Boundary.execute(
          { from: customers.at(from, { create: true }), to: customers.at(to, { create: true }) },
          ({ from, to }) => Result.succeed({ from: [Placed.make(nextOrder(from))], to: [Placed.make(nextOrder(to))] })
        )
      )
  }
})

const Enrolled = Event.make("enrolled", { ...orderFields, course: Schema.String, student: Schema.String })

/** Each enrolment is a stream of its own, so both limits rest on rows that many streams share. */
const Enrolment = Aggregate.make({
  name: "enrolment",
  events: [Enrolled],
  schema: Schema.Boolean,
  initial: false,
  evolve: { enrolled: () => true },
  snapshot: {}
})

const Students = View.make({
  name: "students",
  version: 1,
  events: [Enrolled],
  key: ({ event }) => event.student,
  schema: Schema.Int,
  initial: 0,
  evolve: { enrolled: (courses) => courses + 1 }
})

const coursesWith = (items: number) =>
  View.make({
    name: "courses",
    version: 1,
    events: [Enrolled],
    key: ({ event }) => event.course,
    schema: StateSchema,
    initial,
    evolve: { enrolled: evolveWith(items) }
  })

class OverLimit extends Schema.TaggedError<OverLimit>()("OverLimit", {}) {}

export const enrolments: Open<Enrolments> = Effect.fnUntraced(function* (url, items) {
  const { read, run } = yield* connect(url)
  const Courses = coursesWith(items)
  const repository = yield* Effect.promise(() => run(Repository.make(Enrolment, { inline: [Courses, Students] })))

  const enrol = (course: string, student: string) =>
    Boundary.execute(
      {
        enrolment: repository.at(`${course}.${student}`, { create: true }),
        seats: View.at(Courses, course),
        taken: View.at(Students, student)
      },
      ({ seats, taken }) =>
        seats.orders >= seatsPerCourse || taken >= coursesPerStudent
          ? Result.fail(new OverLimit())
          : Result.succeed({ enrolment: [Enrolled.make({ ...nextOrder(seats), course, student })] })
    ).pipe(
      Effect.as(true),
      Effect.catchTag("OverLimit", () => Effect.succeed(false))
    )

  return {
    enrol: (course, student) => run(enrol(course, student)),
    state: async (course) => Option.getOrThrow(await read(View.get(Courses, course))),
    countCourses: async (student) => Option.getOrThrow(await read(View.get(Students, student))),
    countEvents: () => read(EventLog.head)
  }
})
