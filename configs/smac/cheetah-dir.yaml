extends: cheetah-vel
