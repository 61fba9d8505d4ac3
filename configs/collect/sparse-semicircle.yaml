# A search can be learned only from logs that cross the whole arc, and pass beyond it.
policy: wandering
margin: 0.1
episodes: 100
