"""The page that `statemark ui` serves: Flask views on the operations in `service`.

Every view is whole HTML at a URL of its own. `static/page.js` polls `/pulse`, and when
its answer changes, fetches the view again and patches what differs.
"""
