/** The rows for decisions across streams. eventfold's side is in `boundary.ts`. */
import { Effect } from "effect"
import { check, range, sum } from "../measure.ts"
import { add, checkEach, checkStored, type Tally } from "./checks.ts"
import { on, type Row, timeCalls, type Work } from "./row.ts"
import { transfers } from "./rows.ts"
import type { Enrolments } from "./subjects.ts"

export const seatsPerCourse = 20
export const coursesPerStudent = 5

const writers = 32

/**
 * Each writer enrols one student after another. The writers move around a set of courses, so a course gets its students
 * from 20 of them, and two conflict whenever one catches up with another. Both limits are reached but not passed.
 */
const enrolments: Work<Enrolments> = Effect.fnUntraced(function* (school, { items, seconds }) {
  const courses: Tally = new Map()
  const students: Tally = new Map()
  const enrol = async (course: string, student: string): Promise<number> => {
    if (!(await school.enrol(course, student))) return 0
    add(courses, course)
    add(students, student)
    return 1
  }

  const { rate } = yield* timeCalls(school, writers, seconds, async ({ phase, turn, writer }) => {
    const course = `${phase}${(writer + turn) % writers}.${Math.floor(turn / seatsPerCourse)}`
    const student = `${phase}${writer}.${Math.floor(turn / coursesPerStudent)}`
    check("enrolments within the limits", await enrol(course, student), 1)
  })

  // Untimed: more than each limit allows, all at once.
  const race = (limit: number, attempt: (n: number) => Promise<number>) =>
    Effect.promise(async () => check("winners of a race", sum(await Promise.all(range(limit + 3).map(attempt))), limit))
  yield* race(seatsPerCourse, (n) => enrol("popular", `applicant-${n}`))
  yield* race(coursesPerStudent, (n) => enrol(`elective-${n}`, "eager"))

  yield* checkStored(school, courses, items)
  yield* checkEach(students, async (id, count) => check("a student's courses", await school.countCourses(id), count))
  return rate
})

const module = "./boundary.ts"

export const decisions: ReadonlyArray<Row> = [
  {
    name: "boundary",
    title: "Two streams, `Boundary.execute`",
    peers: ["message-db", "dcb-es"],
    module,
    run: on("transfers", transfers)
  },
  {
    name: "shared-keys",
    title: "A decision on two shared keys",
    peers: ["dcb-es"],
    module,
    run: on("enrolments", enrolments)
  }
]
