/** The functions on a follower's way from a commit to its own. They keep their plans, which take longer to make than to run. */

export const followerFunctions = (_p: string): Array<string> => []
