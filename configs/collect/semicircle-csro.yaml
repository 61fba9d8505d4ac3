# As many stages and episodes as the data of CSRO's authors has: 50 after every 200 updates.
extends: semicircle
out: data/semicircle-csro
episodes: default
stages: 24
