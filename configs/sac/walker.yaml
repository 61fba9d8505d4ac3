extends: ant
