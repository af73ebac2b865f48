"""The learners that recipes choose from, and the plain arrays that they export."""
